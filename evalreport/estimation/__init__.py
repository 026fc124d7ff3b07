"""Estimates of scores and differences on a selection of cases, returned as result rows."""
