"""Output that is meant only for a person at a terminal."""

import os
import sys


def is_interactive() -> bool:
    """Return whether stdin and stdout are terminals, outside CI. Some CI services allocate one, and publish its log."""
    return not os.environ.get("CI") and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
