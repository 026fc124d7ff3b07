"""Numerical routines on NumPy arrays.

A confidence limit that cannot be estimated is infinite, and an undefined value is NaN. A `scale` is the pair
(minimum, maximum) of the values that a metric can take, and `level` is a two-sided confidence level such as 0.95.
"""
