"""Writes document parts as terminal text, Markdown, HTML, MyST or LaTeX."""
