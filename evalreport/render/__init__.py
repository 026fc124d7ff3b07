"""Renders findings as terminal text, Markdown, HTML, tables and charts. Computes no statistics."""
