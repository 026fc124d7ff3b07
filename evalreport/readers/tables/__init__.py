"""Readers for generic tables (CSV, JSON, Parquet, xlsx and Python objects), and the parsing of cells as scores."""
