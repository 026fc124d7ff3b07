"""Prints, as JSON, the outcome and sample size of statgate and evalsig for each row of differences.

`benchmarks.stopping` runs this in the peers' environment: python stopping_peers.py DIFFERENCES.npy LIMIT BATCH_SIZE
"""

import json
import sys

import numpy as np
from evalsig.inference.sequential import confidence_sequence
from statgate.core.sequential import MixtureSPRT

# The size at which evalsig's `sequential_gate` starts. That function looks after every case instead of every batch.
EVALSIG_MIN_SIZE = 30


def run_statgate(differences, limit, batch_size):
    test = MixtureSPRT(theta0=limit)
    for size in range(batch_size, len(differences) + 1, batch_size):
        decision = test.update(differences[size - batch_size : size])
        if decision.decided:
            return "pass" if decision.direction > 0 else "fail", size
    return "inconclusive", size


def run_evalsig(differences, limit, batch_size):
    for size in range(batch_size, len(differences) + 1, batch_size):
        if size < EVALSIG_MIN_SIZE:
            continue
        result = confidence_sequence(differences[:size] - limit)
        if result.stopped:
            return "pass" if result.delta > 0 else "fail", size
    return "inconclusive", size


def main():
    studies = np.load(sys.argv[1]).astype(float)
    limit, batch_size = float(sys.argv[2]), int(sys.argv[3])
    results = {
        "statgate": [run_statgate(differences, limit, batch_size) for differences in studies],
        "evalsig": [run_evalsig(differences, limit, batch_size) for differences in studies],
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
