"""A rebuild replaces the previous build's files, and preserves everything else in the site directory."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from evalreport import InputError
from evalreport.site.publishing import check_site_ownership, publish_site
from evalreport.utils.files import write_files

SITE = Path("html")
FIRST_BUILD = {"index.html": b"first", "studies/a/report.html": b"a", "studies/b/report.html": b"b"}
SECOND_BUILD = {"index.html": b"second", "lessons/one.html": b"one"}


def publish_files(files):
    check_site_ownership(SITE)
    with tempfile.TemporaryDirectory(dir=".") as temporary_directory:
        write_files(Path(temporary_directory, "html"), files)
        publish_site(Path(temporary_directory, "html"), SITE)


def list_entries(directory):
    """Return by relative path each file's bytes, each symlink's target, and None for each directory."""
    return {
        path.relative_to(directory).as_posix(): (
            os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        )
        for path in Path(directory).rglob("*")
    }


def test_rebuild_preserves_user_entries(working_directory):
    publish_files(FIRST_BUILD)
    built_entries = set(list_entries(SITE))
    write_files(SITE, {".git/HEAD": b"ref: refs/heads/pages", ".git/objects/ab/cd": b"blob", "CNAME": b"mine"})
    write_files(working_directory, {"archive/old.html": b"old"})
    for empty in (".git/refs/tags", "uploads", "studies/a/notes"):
        (SITE / empty).mkdir(parents=True, mode=0o700)
    for name, target in {"archive": "../archive", "latest": "studies/a", "home.html": "index.html", "x": "y"}.items():
        (SITE / name).symlink_to(target)
    (SITE / ".git/objects/ab/cd").chmod(0o444)
    user_entries = {name: value for name, value in list_entries(SITE).items() if name not in built_entries}

    def get_inodes_and_modes():
        return [((SITE / name).lstat().st_ino, (SITE / name).lstat().st_mode) for name in (".", *user_entries)]

    before = get_inodes_and_modes()
    publish_files(SECOND_BUILD)
    directories = dict.fromkeys(["lessons", "studies", "studies/a"])
    assert list_entries(SITE) == user_entries | SECOND_BUILD | directories | {
        ".evalreport": b"index.html\nlessons/one.html"
    }
    assert get_inodes_and_modes() == before
    assert list_entries("archive") == {"old.html": b"old"}


def test_site_directory_may_be_symlink_to_checkout(working_directory):
    write_files(working_directory, {"pages/.git/HEAD": b"ref"})
    SITE.symlink_to("pages")
    publish_files(FIRST_BUILD)
    publish_files(SECOND_BUILD)
    assert SITE.is_symlink()
    assert sorted(os.listdir("pages")) == [".evalreport", ".git", "index.html", "lessons"]


def test_rebuild_does_not_delete_through_symlinks(working_directory):
    publish_files(FIRST_BUILD)
    shutil.move(SITE / "studies", "kept")
    (SITE / "studies").symlink_to("../kept")
    publish_files(SECOND_BUILD)
    assert (SITE / "studies/a/report.html").read_bytes() == b"a"


@pytest.mark.parametrize(
    "create_conflict",
    [
        lambda: write_files(SITE, {"lessons/one.html": b"mine"}),
        lambda: write_files(SITE, {"lessons": b"mine"}),
        lambda: (SITE / "lessons/one.html").mkdir(parents=True),
        lambda: (SITE / "lessons").symlink_to("studies"),
        lambda: (SITE / "lessons").symlink_to("nowhere"),
    ],
)
def test_conflicting_user_entry_is_reported_and_preserved(working_directory, create_conflict):
    publish_files(FIRST_BUILD)
    create_conflict()
    before = list_entries(SITE)
    with pytest.raises(InputError, match=r"lessons.*would replace it"):
        publish_files(SECOND_BUILD)
    assert list_entries(SITE) == before


@pytest.mark.parametrize("interrupt_index", range(len(FIRST_BUILD) + len(SECOND_BUILD)))
def test_interrupt_at_any_move_restores_previous_site(working_directory, monkeypatch, interrupt_index):
    publish_files(FIRST_BUILD)
    before, move, move_counter = list_entries(SITE), shutil.move, iter(range(100))

    def move_or_interrupt(*paths):
        if next(move_counter) == interrupt_index:
            raise KeyboardInterrupt
        move(*paths)

    monkeypatch.setattr(shutil, "move", move_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        publish_files(SECOND_BUILD)
    assert {name: value for name, value in list_entries(SITE).items() if name != "lessons"} == before
