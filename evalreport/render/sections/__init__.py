"""Builds reports and memos from findings, as the format-independent parts of `render.document`.

`report` and `memo` list the sections. Whatever depends on the kind of study is in a subclass of `base.StudySections`,
one module for each kind, and is reached through `registry`.
"""
