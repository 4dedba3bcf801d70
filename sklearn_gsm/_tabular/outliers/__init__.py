"""``GSMOutlierDetector``: a row is unusual if any of several mixtures finds it so.

A coarse model can't be misled by a cluster of outliers, and a fine one sees the gaps
between clusters. So mixtures of several sizes each score a row, and the worst score
counts. Read ``detector`` first.

- ``johnson``: a logarithmic scale for the columns whose tails are very long.
- ``mixtures``: the columns' units, the removal of gross outliers, and the fits.
- ``scores``: a row's score under each mixture, which ``quadratic`` computes quickly.
- ``ensemble``: the folds, and the combination of their mixtures' scores.
- ``null``: the scores' distribution among normal rows, which gives the p-values.
"""
