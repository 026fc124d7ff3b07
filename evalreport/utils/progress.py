"""A status line on stderr for long operations. It appears only on a terminal, after `DISPLAY_DELAY_SECONDS`."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

DISPLAY_DELAY_SECONDS = 2.0
_REFRESH_INTERVAL_SECONDS = 0.2
_MAX_STATUS_LENGTH = 64
_ERASE_TO_END_OF_LINE = "\x1b[K"

_status = "Working"


def set_status(description: str) -> None:
    global _status
    _status = description


@contextmanager
def show_status(description: str = "Working") -> Iterator[None]:
    """Display the latest status and the elapsed time while the `with` block runs."""
    set_status(description)
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_refresh_status_line, args=(time.monotonic(), finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _refresh_status_line(start_time: float, finished: threading.Event) -> None:
    if finished.wait(DISPLAY_DELAY_SECONDS):
        return
    while not finished.is_set():
        text = "".join(filter(str.isprintable, _status))[:_MAX_STATUS_LENGTH]
        _write_line(f"{text}… {time.monotonic() - start_time:.0f} s")
        finished.wait(_REFRESH_INTERVAL_SECONDS)
    _write_line("")


def _write_line(text: str) -> None:
    print(f"\r{text}{_ERASE_TO_END_OF_LINE}", end="", file=sys.stderr, flush=True)
