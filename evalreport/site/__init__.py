"""Creates and builds a site: a Jupyter Book of reports and lessons."""
