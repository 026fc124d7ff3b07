"""The reader for the output of lm-evaluation-harness."""
