"""Statistical and numerical tools that belong to no single model.

``univariate`` defines the distribution of one column, and ``columnwise`` turns such
distributions into an estimator's ``cdf`` and ``ppf``. ``columns`` describes a column's
step, atoms and bounds, and ``spike`` models a repeated row. ``cubic`` tabulates costly
functions. The other modules stand alone.
"""
