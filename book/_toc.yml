# `evalreport build` adds the reports of book/studies, and any page of docs/ that is not named here.
format: jb-book
root: index
parts:
  - caption: Lessons
    chapters:
      - file: lessons/uncertainty-and-slices
      - file: lessons/how-often-is-the-gate-wrong
      - file: lessons/choose-the-unit
      - file: lessons/when-can-i-stop
      - file: lessons/is-this-leaderboard-real
      - file: lessons/larkfield-in-full
  - caption: Case studies
    chapters:
      - file: case-studies/regression-testing-a-classifier
      - file: case-studies/calibrating-a-judge
  - caption: Reports
    chapters:
      - file: studies/index
      - file: studies/larkfield/memo
      - file: studies/larkfield/report
      - file: studies/mmlu-pro/report
      - file: studies/llmfao/report
  - caption: Manual
    chapters:
      - file: install
      - file: manual/first-report
      - file: manual/reports
      - file: manual/study-file
      - file: manual/decisions
      - file: manual/selection
      - file: manual/slices
      - file: manual/budgets
      - file: manual/units
      - file: manual/measures
      - file: manual/votes
      - file: manual/exports
      - file: manual/publishing
      - file: manual/teaching
      - file: manual/python
  - caption: Formats
    chapters:
      - glob: manual/formats/*
  - caption: Reference
    chapters:
      - file: api
      - file: manual/methods
      - file: manual/derivations
      - file: manual/coverage
      - file: manual/benchmarks
      - file: manual/architecture
      - file: data
