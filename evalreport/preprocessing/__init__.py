"""Normalizes input tables, aligns their rows by system, case and repeat, and records how each setting was resolved."""
