"""The reader for Inspect AI logs, in the .eval and .json formats."""
