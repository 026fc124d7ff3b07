"""The pipeline from a study to its findings, and one class for each kind of study (see `registry.py`)."""
