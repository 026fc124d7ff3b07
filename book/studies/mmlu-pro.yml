# Eleven models on one benchmark, a column for each. mmlu-pro/CREDIT.txt says where the data are from.
title: MMLU-Pro by subject
about: >-
  Real results of eleven models, with five shots. Each subject weighs the same here, however many questions it has.
  Reduced to right or wrong from eval_results of https://github.com/TIGER-AI-Lab/MMLU-Pro at f418b116db00 (Wang et al.,
  2024), under the Apache License 2.0. An answer that could not be parsed is wrong here; the benchmark's own script
  guesses, so its figures are a little higher.
runs: mmlu-pro/correct.csv
wide: true
by: [subject]
balance: subject
percent: true
metrics:
  score: {label: Right answers}
