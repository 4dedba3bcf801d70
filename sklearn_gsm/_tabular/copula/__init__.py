"""``GSMCopula``: a monotone CDF for each column, joined by a Student mixture's copula.

A value's *level* is its column's CDF at it, and is always held as a logit. A discrete
value has a whole interval of levels, and a missing one has all of them. So the copula
sees each row as a rectangle. Read ``levels`` first, and ``estimator`` last.

- ``levels``: the intervals of a table's values.
- ``margin``: one column's distribution, which is a monotone CDF within the column's
  bounds, mixed with the frequencies of its values.
- ``rectangles``: the probability of a rectangle under a Student distribution.
- ``latent``: the mixture, the map between its columns and their levels, and the density
  of its copula.
- ``fit``: the latent values to which mixtures are fitted, and the choice among those.
"""
