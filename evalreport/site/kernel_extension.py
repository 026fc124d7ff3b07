"""An IPython extension that adds a PNG output to each chart, since Jupyter shows no SVG in an untrusted notebook."""

import tempfile
from pathlib import Path
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    shell.display_formatter.formatters["image/png"].for_type("evalreport.render.charts.chart.Chart", _render_png)


def _render_png(chart: Any) -> tuple[bytes, dict[str, int]]:
    """Return the image and its display metadata."""
    with tempfile.TemporaryDirectory(prefix="evalreport-") as directory:
        path = Path(directory, "chart.png")
        chart.save(path)
        return path.read_bytes(), {"width": 640}
