# People's votes on pairs of answers. llmfao/CREDIT.txt says where the data are from.
title: LLMFAO, ratings from votes
about: >-
  Real votes by crowd workers on pairs of answers to thirteen prompts. Votes on one prompt tend to go together, so the
  intervals count prompts. From crowd-comparisons.csv of https://github.com/dustalov/llmfao at 9e224e94a401 (Dmitry Ustalov,
  LLMFAO), under CC BY 4.0, https://creativecommons.org/licenses/by/4.0/, with two columns dropped and one renamed.
votes: llmfao/votes.csv
cluster: prompt
