# Jupyter Book's settings. `evalreport build` adds its own, and writes the table of contents.
title: Evaluation reports
