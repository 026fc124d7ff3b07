"""Readers that turn files and Python objects into tables of text or numeric cells."""
