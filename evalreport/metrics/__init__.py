"""One class for each statistic, and the parsing of the columns that it is computed from."""
