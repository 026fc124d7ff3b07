"""Power analysis: the sample size or budget that a rule needs."""
