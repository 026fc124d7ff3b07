"""Wall-clock time and peak memory of whole processes.

A peer is another tool that does the same job. The peers are installed in `.venv-peers`.
"""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from math import inf
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT_BIN = Path(sys.executable).parent
PEERS_BIN = ROOT / ".venv-peers" / "bin"
TIMEOUT_SECONDS = 30
MAX_RUNS = 5
REPEAT_WINDOW_SECONDS = 3
# Every process caches its bytecode, and uses the default OpenBLAS settings.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith(("OPENBLAS", "PYTHONDONT"))}

# A child's peak memory starts at its parent's, so a small launcher process starts each command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, threading, time
start_time = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
# wait(timeout) polls, which would round every time up to 50 ms.
timer = threading.Timer(float(sys.argv[1]), child.kill)
timer.start()
exit_code = child.wait()
timer.cancel()
print(exit_code, time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float = inf
    """Infinite if the command timed out."""
    mebibytes: float = 0

    def __str__(self):
        if self.seconds == inf:
            return f"over {TIMEOUT_SECONDS} s"
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def time_command(*command, setup=None):
    """Return the fastest of `MAX_RUNS` runs, or of those that start within `REPEAT_WINDOW_SECONDS`.

    `setup` is called before each run, and is not timed.
    """
    expected_exit_codes = (0, 1, 3) if "decide" in command else (0,)
    launcher_command = [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, str(TIMEOUT_SECONDS), *map(str, command)]
    timing = Timing()
    start_time = time.perf_counter()
    for _ in range(MAX_RUNS):
        if setup:
            setup()
        process = subprocess.run(launcher_command, env=ENVIRONMENT, capture_output=True, text=True)
        exit_code, seconds, mebibytes = map(float, process.stdout.split())
        if seconds >= TIMEOUT_SECONDS:
            break
        if exit_code not in expected_exit_codes:
            raise SystemExit(f"{command} failed with exit code {exit_code:.0f}:\n{process.stderr}")
        timing = Timing(min(timing.seconds, seconds), mebibytes)
        if time.perf_counter() - start_time > REPEAT_WINDOW_SECONDS:
            break
    return timing


def time_evalreport(*arguments, setup=None):
    return time_command(PROJECT_BIN / "evalreport", *arguments, setup=setup)


def time_script(script, *arguments):
    """Return the timing of Python source code in the project's environment."""
    return time_command(PROJECT_BIN / "python", "-c", script, *arguments)


def time_peer_script(script, *arguments):
    """Return the timing of Python source code in the peers' environment."""
    return time_command(PEERS_BIN / "python", "-c", script, *arguments)


def get_fastest(timings):
    return min(timings, key=lambda timing: timing.seconds)


def format_ratio(numerator, denominator):
    return f"{numerator.seconds / denominator.seconds:.1f}×"
