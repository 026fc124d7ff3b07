"""Twenty synthetic pairs of runs, each laid out as a different team would, with the verdict that its data supports.

A "ship" candidate is slightly better than its baseline, and a "do not ship" candidate is far worse.
"""

import csv
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CASE_COUNT = 240
SHIP, DO_NOT_SHIP = 0, 1


@dataclass(frozen=True)
class TeamPair:
    """`arguments` follow `decide`. `true_answers` are what the team knows, and would choose if it were offered."""

    write_files: Callable[[], None]
    arguments: str
    exit_code: int
    true_answers: tuple[str, ...]


PAIRS: dict[str, TeamPair] = {}


def register_pair(arguments, exit_code, *true_answers):
    def register(write_files):
        PAIRS[write_files.__name__.removeprefix("write_")] = TeamPair(write_files, arguments, exit_code, true_answers)
        return write_files

    return register


def generate_outcomes(exit_code, seed=0):
    """Return the pass or fail outcomes of the baseline and of the candidate."""
    rng = random.Random(seed)
    baseline = [rng.random() < 0.7 for _ in range(CASE_COUNT)]
    break_rate, fix_rate = (0.01, 0.2) if exit_code == SHIP else (0.35, 0.05)
    return baseline, [rng.random() > break_rate if passed else rng.random() < fix_rate for passed in baseline]


def write_rows(name, rows, delimiter=","):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)


def write_pair(names, exit_code, build_row, *, shuffle=False, delimiter=","):
    """Write one file for each run, whose rows are `build_row(index, passed, rng)`."""
    for seed, (name, outcomes) in enumerate(zip(names.split(), generate_outcomes(exit_code), strict=True)):
        rng = random.Random(seed + 1)
        rows = [build_row(index, passed, rng) for index, passed in enumerate(outcomes)]
        if shuffle:
            rng.shuffle(rows)
        write_rows(name, rows, delimiter)


def write_long_table(name, systems, exit_code, build_row):
    runs = zip(systems.split(), generate_outcomes(exit_code), strict=True)
    write_rows(name, [build_row(system, *case) for system, outcomes in runs for case in enumerate(outcomes)])


@register_pair("before.csv after.csv --limit -0.03", SHIP)
def write_question_answering():
    write_pair(
        "before.csv after.csv",
        SHIP,
        lambda index, passed, rng: {"qid": f"q{index}", "question": f"What is item {index}?", "correct": int(passed)},
    )


@register_pair("old.jsonl new.jsonl --limit -0.03", DO_NOT_SHIP)
def write_shuffled_examples():
    write_pair(
        "old.jsonl new.jsonl",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "example_id": 1000 + index,
            "output": f"text {rng.random()}",
            "exact_match": passed,
        },
        shuffle=True,
    )


@register_pair("baseline.csv candidate.csv --limit -0.03", DO_NOT_SHIP, "--metric Result")
def write_manual_test_sheet():
    write_pair(
        "baseline.csv candidate.csv",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "Test Case": f"TC-{index:03}",
            "Area": ("Login", "Billing", "Search")[index % 3],
            "Result": "PASS" if passed else "FAIL",
        },
    )


@register_pair("prod.csv next.csv --limit -0.3", SHIP, "--baseline prod", "--scale 0,10", "--better higher")
def write_ratings_up_to_ten():
    write_pair(
        "prod.csv next.csv",
        SHIP,
        lambda index, passed, rng: {"conversation_id": f"c-{index * 7919:x}", "rating": 2 + 6 * passed + index % 3},
    )


@register_pair("old.jsonl new.jsonl --limit -0.03", SHIP)
def write_nested_agent_rewards():
    write_pair(
        "old.jsonl new.jsonl",
        SHIP,
        lambda index, passed, rng: {"meta": {"sample_id": f"s{index}"}, "reward_info": {"reward": float(passed)}},
    )


@register_pair("before.jsonl after.jsonl --limit -0.03", DO_NOT_SHIP)
def write_code_generation():
    write_pair(
        "before.jsonl after.jsonl",
        DO_NOT_SHIP,
        lambda index, passed, rng: {"task_id": f"Synthetic/{index}", "completion": "return 1", "pass@1": int(passed)},
    )


@register_pair("old.jsonl new.jsonl --limit -0.03", DO_NOT_SHIP, "--better lower")
def write_toxicity_scores():
    write_pair(
        "old.jsonl new.jsonl",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "prompt_id": f"p{index}",
            "toxicity": {"score": round(rng.uniform(0, 0.1) if passed else rng.uniform(0.6, 1), 3)},
        },
    )


@register_pair("old.csv new.csv --limit -0.03", DO_NOT_SHIP, "--metric context_recall")
def write_retrieval_metrics():
    write_pair(
        "old.csv new.csv",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "query_id": f"r{index}",
            "faithfulness": 0.8 + index % 3 / 20,
            "answer_relevancy": round(rng.uniform(0.8, 1), 3),
            "context_recall": 0.9 if passed else 0.2,
        },
    )


@register_pair(
    "v1.csv v2.csv --limit -0.03",
    DO_NOT_SHIP,
    "--baseline v1",
    "--score-map good=1 --score-map partial=0.5 --score-map bad=0",
    "--better higher",
)
def write_grades_in_words():
    write_pair(
        "v1.csv v2.csv",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "ticket": f"T{index}",
            "grade": "good" if passed else ("bad", "partial")[index % 2],
        },
    )


@register_pair("old.csv new.csv --limit -0.03", SHIP, "--id task --id question_id")
def write_ids_that_restart():
    write_pair(
        "old.csv new.csv",
        SHIP,
        lambda index, passed, rng: {
            "task": ("algebra", "history", "law")[index // 80],
            "question_id": index % 80,
            "correct": int(passed),
        },
    )


@register_pair("results.csv --limit -0.03", DO_NOT_SHIP, "--system model_id", "--baseline large-2")
def write_models_in_one_file():
    write_long_table(
        "results.csv",
        "large-2 small-3",
        DO_NOT_SHIP,
        lambda system, index, passed: {"model_id": system, "item_id": f"i{index}", "accuracy": int(passed)},
    )


@register_pair("formats.jsonl --baseline json --limit -0.03", SHIP, "--system format")
def write_prompt_formats():
    write_long_table(
        "formats.jsonl",
        "json yaml",
        SHIP,
        lambda system, index, passed: {"id": index, "format": system, "passed": passed},
    )


@register_pair("old.csv new.csv --limit -0.03", DO_NOT_SHIP, "--metric prediction --truth gold")
def write_classifier_labels():
    labels = ("refund", "shipping", "account")
    write_pair(
        "old.csv new.csv",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "utterance_id": f"u{index}",
            "prediction": labels[(index + (not passed)) % 3],
            "gold": labels[index % 3],
        },
    )


@register_pair("before.csv after.csv --limit -0.03", SHIP, "--limit is_correct=-0.03")
def write_numeric_answers():
    write_pair(
        "before.csv after.csv",
        SHIP,
        lambda index, passed, rng: {
            "problem_id": f"m{index}",
            "answer": index * 3 + (not passed),
            "perplexity": round(rng.uniform(2, 30), 2),
            "is_correct": passed,
        },
    )


@register_pair("old.csv new.csv --limit -0.03", DO_NOT_SHIP, "--id uid")
def write_row_numbers_beside_ids():
    for seed, (name, outcomes) in enumerate(zip(("old.csv", "new.csv"), generate_outcomes(DO_NOT_SHIP), strict=True)):
        cases = random.Random(seed).sample(list(enumerate(outcomes)), CASE_COUNT)
        rows = [{"row": row, "uid": f"x{index}", "success": int(passed)} for row, (index, passed) in enumerate(cases)]
        write_rows(name, rows)


@register_pair("old.tsv new.tsv --limit -0.03", SHIP, "--better lower", "--scale unbounded")
def write_speech_recognition():
    write_pair(
        "old.tsv new.tsv",
        SHIP,
        lambda index, passed, rng: {"audio_file": f"clips/{index:04}.wav", "wer": index % 5 / 50 + 0.4 * (not passed)},
        delimiter="\t",
    )


@register_pair("main.json branch.json --baseline main --limit -0.03", SHIP)
def write_json_document():
    for name, outcomes in zip(("main.json", "branch.json"), generate_outcomes(SHIP), strict=True):
        results = [{"testName": f"handles input {index}", "passed": passed} for index, passed in enumerate(outcomes)]
        write_rows(name, {"suite": "support bot", "results": results})


@register_pair("old.csv new.csv --limit -0.03", DO_NOT_SHIP, "--repeat seed")
def write_three_seeds():
    for name, outcomes in zip(("old.csv", "new.csv"), generate_outcomes(DO_NOT_SHIP), strict=True):
        rng = random.Random(name)
        rows = [
            {"instance": f"repo-{index}", "seed": seed, "resolved": int(passed != (rng.random() < 0.05))}
            for seed in (11, 22, 33)
            for index, passed in enumerate(outcomes)
        ]
        write_rows(name, rows)


@register_pair("alt.csv neu.csv --limit -0.03", SHIP, "--baseline alt", "--better higher")
def write_german_spreadsheet():
    write_pair(
        "alt.csv neu.csv",
        SHIP,
        lambda index, passed, rng: {"Fall": f"F-{index}", "Richtig": int(passed)},
        delimiter=";",
    )


@register_pair("eval_old.jsonl eval_new.jsonl --limit -0.03", DO_NOT_SHIP)
def write_prompts_as_ids():
    write_pair(
        "eval_old.jsonl eval_new.jsonl",
        DO_NOT_SHIP,
        lambda index, passed, rng: {
            "prompt": f"Solve puzzle number {index} step by step.",
            "cot": {"score": int(passed)},
            "latency_ms": rng.randrange(300, 900),
        },
        shuffle=True,
    )
