"""Writes the synthetic data of the book's monitoring study. No real system was run.

It uses only `Random.random`, whose sequence is guaranteed to be the same in every Python version.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import product
from math import exp
from pathlib import Path
from random import Random
from statistics import NormalDist

STUDIES_DIRECTORY = Path(__file__).resolve().parents[1] / "book" / "studies"
SEED = 2026

PROMPT_COUNT = 48
REPEAT_COUNT = 3
TOPIC_WEIGHTS = {"billing": 3, "delivery": 2, "account": 1}
# Skills, shifts and difficulties are in log-odds of a correct answer.
MODEL_SKILLS = {"model-a": 2.3, "model-b": 1.8, "model-c": 1.4}
WEEK_SHIFTS = {
    "2026-03-02": 0.0,
    "2026-03-09": 0.0,
    "2026-03-16": 0.0,
    "2026-03-23": 0.0,
    "2026-03-30": 0.0,
    "2026-04-06": -1.1,
}
OUTAGE_WEEK, OUTAGE_MODEL, OUTAGE_FAILURE_RATE = "2026-03-16", "model-c", 0.4


def sample_normal(generator: Random, standard_deviation: float) -> float:
    return NormalDist(0, standard_deviation).inv_cdf(generator.random())


def sample_bernoulli(generator: Random, log_odds: float) -> int:
    return int(generator.random() < 1 / (1 + exp(-log_odds)))


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *rows])
    return buffer.getvalue()


def generate_files() -> dict[str, str]:
    """Return each file's text, by its path relative to the book's studies directory."""
    generator, topics = Random(SEED), list(TOPIC_WEIGHTS)
    topic_by_prompt = {f"P{index + 1:02}": topics[index % len(topics)] for index in range(PROMPT_COUNT)}
    difficulty = {prompt: sample_normal(generator, 1.1) for prompt in topic_by_prompt}
    prompts = [(prompt, topic, TOPIC_WEIGHTS[topic]) for prompt, topic in topic_by_prompt.items()]
    files = {"monitoring/prompts.csv": format_csv(["case_id", "topic", "weight"], prompts)}
    for week, shift in WEEK_SHIFTS.items():
        rows = []
        for prompt, model, repeat in product(topic_by_prompt, MODEL_SKILLS, range(1, REPEAT_COUNT + 1)):
            is_correct = sample_bernoulli(generator, MODEL_SKILLS[model] + shift - difficulty[prompt])
            is_failed = (week, model) == (OUTAGE_WEEK, OUTAGE_MODEL) and generator.random() < OUTAGE_FAILURE_RATE
            rows.append((prompt, model, repeat, "" if is_failed else is_correct))
        files[f"monitoring/{week}.csv"] = format_csv(["case_id", "model", "repeat", "correct"], rows)
    return files


if __name__ == "__main__":
    for name, text in generate_files().items():
        (STUDIES_DIRECTORY / name).parent.mkdir(exist_ok=True)
        (STUDIES_DIRECTORY / name).write_bytes(text.encode())
        print(name)
