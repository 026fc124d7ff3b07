"""Prints, as JSON, the change points that ruptures' PELT finds in each series of run means, for two penalties.

`benchmarks.trends` runs this in the peers' environment: python trends_peers.py SERIES.npz
"""

import json
import sys

import numpy as np
import ruptures

# ruptures has no default penalty. These multiply the variance of a run's mean and the logarithm of the run count.
PENALTY_FACTORS = {"bic": 2, "strict": 4}


def find_change_points(means, variance, factor):
    penalty = factor * variance * np.log(len(means))
    return [int(run) for run in ruptures.Pelt(model="l2", min_size=1, jump=1).fit_predict(means, penalty)[:-1]]


def main():
    series = np.load(sys.argv[1])
    pairs = list(zip(series["means"], series["variances"], strict=True))
    results = {name: [find_change_points(*pair, factor) for pair in pairs] for name, factor in PENALTY_FACTORS.items()}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
