"""Every supported variant of a table gives the same results as the reference CSV."""

import gzip
import json
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from support import extract_numbers, write_csv, write_jsonl

import evalreport

HEADER = ["case_id", "topic", "passed", "score", "latency"]
ROWS = [["007", "café", 1, 0.75, 2624], ["7", "billing, late", 0, 0.5, 950], ["x", "café", 1, 0.125, 1200]]
REFERENCE_CSV = (
    'case_id,topic,passed,score,latency\n007,café,1,0.75,2624\n7,"billing, late",0,0.5,950\nx,café,1,0.125,1200\n'
)
SEMICOLON_CSV = (
    "case_id;topic;passed;score;latency\n007;café;1;0,75;2624\n7;billing, late;0;0,5;950\nx;café;1;0,125;1200\n"
)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture
def assert_matches_reference(cli):
    Path("clean.csv").write_text(REFERENCE_CSV, encoding="utf-8")
    expected = extract_numbers(cli("compare clean.csv clean.csv --by topic --json").json)
    assert [row["estimate"] for row in expected["scores"] if not row["slice"]][::2] == pytest.approx(
        [2 / 3, 1.375 / 3, 4774 / 3]
    )

    def assert_matches(name):
        runs = {"clean (1)": "clean.csv", "clean (2)": name}
        assert extract_numbers(json.loads(evalreport.compare(runs=runs, by="topic").to_json())) == expected
        assert evalreport.score(name).scores[0].estimate == pytest.approx(2 / 3)

    return assert_matches


FILE_VARIANTS = {
    "semicolons": SEMICOLON_CSV,
    "sep line": f"sep=;\n{SEMICOLON_CSV}",
    "tabs": SEMICOLON_CSV.replace(";", "\t"),
    "bars": SEMICOLON_CSV.replace(";", "|"),
    "byte-order mark": REFERENCE_CSV.encode("utf-8-sig"),
    "utf-16": SEMICOLON_CSV.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": REFERENCE_CSV.encode("cp1252"),
    "crlf": REFERENCE_CSV.replace("\n", "\r\n"),
    "cr": REFERENCE_CSV.replace("\n", "\r"),
    "title": f"Results, week 1\n\n{REFERENCE_CSV}",
    "padded title": f"Results;;;;\n;;;;\n{SEMICOLON_CSV}",
    "empty rows": REFERENCE_CSV.replace("\n7", "\n\n,,,,\n  \n\t\n,,\n7") + "\n\n",
    "no last line break": REFERENCE_CSV.strip(),
    "header spelling": REFERENCE_CSV.replace("case_id,topic,passed", " Case ID , Topic,PASSED"),
    "spaces": REFERENCE_CSV.replace("007,café,1,", "007 , café\u00a0, 1 ,"),
    "decomposed accents": REFERENCE_CSV.replace("é", "e\u0301"),
    "letter case": REFERENCE_CSV.replace("x,café", "x,CAFÉ"),
    "trailing separators": REFERENCE_CSV.replace("\n", ",\n"),
    "row numbers": "".join(
        f"{index - 1 if index else ''},{line}\n" for index, line in enumerate(REFERENCE_CSV.splitlines())
    ),
    "words": REFERENCE_CSV.replace("é,1,0.75", "é,Correct,0.75").replace(",0,", ",NO,").replace("é,1,", "é,True,"),
    "percentages": REFERENCE_CSV.replace("0.75", "75%").replace("0.5", "50 %").replace("0.125", "12.5%"),
    "thousands": REFERENCE_CSV.replace("2624", '"2,624"').replace("1200", '"1,200"'),
    "spaced thousands": SEMICOLON_CSV.replace("2624", "2\u202f624"),
    "gzip": gzip.compress(REFERENCE_CSV.encode()),
    "json lines": JSON_LINES,
    "json lines from PowerShell": JSON_LINES.replace("\n", "\r\n").encode("utf-16"),
    "json lines, gzip": gzip.compress(JSON_LINES.encode()),
    "json lines, mixed types": JSON_LINES.replace('"7"', "7")
    .replace('"passed": 0', '"passed": false')
    .replace("0.5", '"0.5"'),
    "json array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_text_format_variant_matches_reference_csv(assert_matches_reference, variant):
    # The file name does not indicate the format, and contains glob characters.
    Path("run [1]*'.txt").write_bytes(
        FILE_VARIANTS[variant] if isinstance(FILE_VARIANTS[variant], bytes) else FILE_VARIANTS[variant].encode()
    )
    assert_matches_reference("run [1]*'.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("value", ["Ã|Ã", "©©é“”–", "\x1bé\x1b\x07", "\u202e🙂🙂"])
def test_encoding_detection_handles_unusual_characters(working_directory, encoding, value):
    value = value.encode(encoding, "replace").decode(encoding)
    Path("run.csv").write_bytes(f"id,kind,score\na,{value},1\n".encode(encoding))
    assert evalreport.score("run.csv", by="kind").scores[1].slice == {"kind": value}


def write_workbook(name, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(name)
    return name


def test_workbook_reader_skips_title_and_notes_sheet(assert_matches_reference):
    rows = [["007", "café", True, 0.75, 2624], [], [7, "billing, late", False, 0.5, 950], ROWS[2]]
    assert_matches_reference(
        write_workbook("run.xlsx", notes=[["Scored on Monday"]], data=[["Week 1"], [], HEADER, *rows])
    )


def test_merged_cell_applies_to_all_its_rows(assert_matches_reference):
    workbook = openpyxl.load_workbook(write_workbook("run.xlsx", data=[HEADER, ROWS[0], ROWS[2], ROWS[1]]))
    workbook["data"].merge_cells("B2:B3")
    workbook.save("run.xlsx")
    assert_matches_reference("run.xlsx")


def test_workbook_errors_include_location(cli):
    cli("score", write_workbook("two.xlsx", old=[HEADER, *ROWS], new=[HEADER, *ROWS])).assert_input_error(
        "several sheets", "old, new"
    )
    cli("score", write_workbook("bad.xlsx", data=[["Title"], HEADER, *ROWS, ["y", "", "maybe"]])).assert_input_error(
        "bad.xlsx, row 6"
    )
    dotted = [["id", "score", "latency"], ["a", "0,5", "2.624"]]
    cli("score", write_workbook("dots.xlsx", data=dotted)).assert_input_error("a decimal or thousands")


def test_single_multipart_and_partitioned_parquet_match_reference_csv(assert_matches_reference):
    frame = pl.DataFrame(RECORDS).with_columns(pl.col("score").cast(pl.Float32), pl.col("topic").cast(pl.Categorical))
    frame.write_parquet("run.parquet")
    assert_matches_reference("run.parquet")
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for index, part in enumerate((frame[:2], frame[2:])):
        part.write_parquet(f"parts/part-{index}.parquet")
    assert_matches_reference("parts")
    frame.write_parquet("hive", partition_by="topic")
    assert_matches_reference("hive")


def test_nested_fields_have_dotted_names(working_directory):
    records = [{"doc": {"id": index, "lang": "ab"[index % 2]}, "scores": {"a/b": index % 2}} for index in range(4)]
    for run in (write_jsonl("run.jsonl", records), records, pd.DataFrame(records), pl.DataFrame(records)):
        results = evalreport.score(run, id="doc.id", by="doc.lang")
        assert [(row.metric, row.estimate) for row in results.scores] == [
            ("scores.a/b", value) for value in (0.5, 0, 1)
        ]


def test_json_field_present_only_in_last_record_is_read(working_directory):
    rows = [{"id": index, "score": 1} for index in range(30_000)] + [{"id": "last", "score": 0.5, "extra": 1}]
    results = evalreport.score(write_jsonl("run.jsonl", rows), metric=["score", "extra"])
    assert [(row.metric, row.n) for row in results.scores] == [("score", 30_001), ("extra", 1)]


def test_long_and_wide_formats_give_equal_differences(working_directory):
    wide = write_csv("wide.csv", id=["a", "b"], note=["x", "y"], old=[1, 0], New=[1, 1])
    long = write_csv("long.csv", id=list("abab"), model=["old", "old", "New", "New"], score=[1, 0, 1, 1])
    assert evalreport.compare(wide, wide=True).differences == evalreport.compare(long).differences
    assert evalreport.compare(long).difference().estimate == 0.5


def test_directory_yields_one_run_per_visible_file(working_directory):
    for name in ("runs/a.csv", "runs/b.csv", "runs/.hidden.csv"):
        write_csv(name, id=["a"], score=[1])
    Path("runs/settings.json").write_text('{"temperature": 0}')
    assert evalreport.compare("runs").systems == ["a", "b"]


def test_mostly_text_column_is_excluded_with_note(working_directory):
    results = evalreport.score(write_csv("run.csv", id=list("abc"), score=[1, 1, 0], rating=[4, "good", "bad"]))
    assert "Left out: rating (mostly text)." in results.notes


@pytest.mark.parametrize("symbols", [("Y", "n"), ("T", "F"), ("C", "I"), ("✓", "✗"), ("Success", "failure")])
def test_pass_fail_symbols_are_parsed_only_in_column_without_other_values(working_directory, symbols):
    table = write_csv("run.csv", id=list("abcd"), right=[symbols[0], "", *symbols], sex=list("FFFM"), seed=[1] * 4)
    assert [(row.metric, row.total, row.n) for row in evalreport.score(table).scores] == [("right", 2, 3)]


def test_line_numbers_count_titles_and_quoted_line_breaks(cli):
    Path("run.csv").write_text('Title\nid,note,score\na,"two\nlines",1\n\nb,,1\nc,,oops\n')
    cli("score run.csv").assert_input_error("run.csv:7")
    Path("run.jsonl").write_text('// week 1\n{"id": "a", "score": 1}\n')
    cli("score run.jsonl").assert_input_error("run.jsonl:1", "not valid JSON")
    Path("run.json").write_text('// week 1\n[{"id": "a", "score": 1}]\n')
    cli("score run.json").assert_input_error("run.json:1", "not valid JSON")


def test_study_file_accepts_utf16_and_informal_values(working_directory):
    write_csv("runs/no.csv", id=list("ab"), lang=["no", "007"], score=[1, 0])
    text = "runs:\u00a0{no: runs\\no.csv}\r\nwhere: {lang: [no, 007]}\r\nby: lang\r\n"
    text += "method: Percentile\r\nlevel: 90%\r\ntrend: No\r\n"
    Path("study.yml").write_bytes(text.encode("utf-16"))
    results = evalreport.analyze("study.yml")
    assert (results.systems, results.cases, results.by, results.method, results.level) == (
        ["no"],
        2,
        ["lang"],
        "percentile",
        0.9,
    )
