"""Reproducibility bundles: the data and results published with a study, and their verification."""
