# Prompt v3 of a support-ticket assistant against prompt v2, and the rules for releasing it.
title: Larkfield, prompt v3 against v2
about: >-
  Two recorded runs of a support-ticket assistant. The tickets are synthetic data from Nextia Learning's
  course "Evaluating and Testing AI Systems" (CC0 1.0).
cases: ../../evalreport/datasets/larkfield/cases.csv
runs:
  baseline: ../../evalreport/datasets/larkfield/baseline.jsonl
  candidate: ../../evalreport/datasets/larkfield/candidate.jsonl
where: {split: [dev, holdout]}
by: [split, slice]
show: finish_reason
frozen: {split: holdout}
metrics:
  decisions: {label: Both decisions right}
  criteria: {label: Every reply rule passed, better: higher}
  valid_answer: {label: Valid answer}
  cost: {label: Cost, column: cost_usd, scale: unbounded, better: lower, per: 1000, unit: USD}
  latency_p95: {label: p95 latency, column: latency_s, statistic: p95, better: lower, unit: s}
rules:
  - {metric: decisions, where: {split: holdout}, difference_at_least: -0.03}
  - {metric: valid_answer, where: {split: holdout, critical: true}, every_case: true}
  - {metric: cost, where: {split: holdout}, at_most: 1.00}
  - {metric: latency_p95, where: {split: holdout}, at_most: 10}
