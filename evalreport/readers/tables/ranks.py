"""Dense ranks of strings across several columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray


def rank_texts(columns: Sequence[pl.Series]) -> list[NDArray[np.uint32]]:
    """Return each cell's zero-based dense rank, in UTF-8 byte order, among the cells of all `columns`."""
    first_column, *other_columns = columns
    if first_column.approx_n_unique() > len(first_column) / 2:  # type: ignore[operator]
        # Ids: the other runs usually have the same ones, so ranking the first column avoids deduplicating them all.
        sorted_rows = first_column.to_frame("text").with_row_index("row").sort("text", multithreaded=False)
        sorted_rows = sorted_rows.with_columns(rank=pl.col("text").rle_id())
        first_ranks = pl.zeros(len(first_column), pl.UInt32, eager=True).scatter(
            sorted_rows["row"], sorted_rows["rank"]
        )
        rank_table = pl.DataFrame({"text": first_column, "rank": first_ranks})
        if first_ranks.max() != len(first_ranks) - 1:
            rank_table = rank_table.unique("rank")
        ranks = [first_ranks]
        for column in other_columns:
            ranks.append(first_ranks if column.equals(first_column) else _lookup_ranks(column, rank_table))
        if not any(column_ranks.has_nulls() for column_ranks in ranks):
            return [column_ranks.to_numpy() for column_ranks in ranks]

    texts = pl.concat(columns)
    all_ranks = texts.cast(pl.Enum(texts.unique().sort())).to_physical().cast(pl.UInt32).to_numpy()
    return np.split(all_ranks, np.cumsum([len(column) for column in columns[:-1]]))


def _lookup_ranks(column: pl.Series, rank_table: pl.DataFrame) -> pl.Series:
    """Return the rank of each cell, or null where `rank_table` lacks its text."""
    return column.to_frame("text").join(rank_table, on="text", how="left", maintain_order="left")["rank"]
