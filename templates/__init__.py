"""Jinja pages, styles, scripts and the skeleton of a new site."""
