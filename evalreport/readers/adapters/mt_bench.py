"""Reads MT-Bench's single-answer judgments, as FastChat writes them."""

from evalreport.readers.adapters.base import DeclaredMetric, Export, Response, ToolFile, to_number


def read_export(file: ToolFile) -> Export:
    responses = [
        Response(
            id=row["question_id"],
            system=row["model"],
            scores={"score": row["score"]},
            # FastChat writes −1 if it finds no rating, and can misparse a "[0]" in the judge's text as a rating.
            failed=not 1 <= (to_number(row["score"]) or 0) <= 10,
            fields=row,
        )
        for row in sorted(file.rows, key=lambda row: int(row["turn"]))
    ]
    return Export(
        "MT-Bench", responses, declared_metrics={"score": DeclaredMetric("higher", (1, 10))}, has_repeats=True
    )
