"""Configures nbval to compare the text of each output and ignore its HTML."""


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += (
            "text/html",
            "application/papermill.record/text/html",
        )
