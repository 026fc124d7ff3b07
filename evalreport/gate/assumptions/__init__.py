"""Tests the columns that a study does not use against the assumptions of its estimates and its verdict."""
