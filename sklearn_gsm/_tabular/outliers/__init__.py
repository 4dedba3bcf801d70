"""``GSMOutlierDetector``: a row is unusual if any of several mixtures finds it so.

A coarse model can't be misled by a cluster of outliers, and a fine one sees the gaps
between clusters. So mixtures of several sizes each score a row, and the worst score
counts. Read ``detector`` first.

- ``scaling``: the columns' units, which are logarithmic if a tail is very long.
- ``scores``: the mixtures, and how they give a row one score.
- ``null``: the scores' distribution among normal rows, which gives the p-values.
"""
