# A score watched from week to week. tools/make_monitoring_data.py writes the data.
title: Weekly monitoring (synthetic)
about: >-
  Synthetic data from a seeded script; no real system was run. Each week the same prompts go to several models,
  several times each, and prompts on busier topics weigh more. The script makes some jobs fail in the third week,
  and lowers the true score in the last week only.
cases: monitoring/prompts.csv
runs:
  2026-03-02: monitoring/2026-03-02.csv
  2026-03-09: monitoring/2026-03-09.csv
  2026-03-16: monitoring/2026-03-16.csv
  2026-03-23: monitoring/2026-03-23.csv
  2026-03-30: monitoring/2026-03-30.csv
  2026-04-06: monitoring/2026-04-06.csv
trend: true
model: model
repeat: repeat
weight: weight
metrics:
  correct: {label: Right answers, scale: [0, 1], better: higher}
