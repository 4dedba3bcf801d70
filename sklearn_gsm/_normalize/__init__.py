"""Divisive normalization: dividing each row by an estimate of its multiplier.

Read ``normalizer`` first, which has ``DivisiveNormalizer``. ``common_divisor`` has the
three methods that divide a whole row by one number, and ``generalized`` the one that
learns a divisor for each column.
"""
