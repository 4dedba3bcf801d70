"""Maximum likelihood for a mixture of Gaussian scale mixtures, by the EM algorithm.

Read ``stages`` first, which is a whole fit. A row passes through these modules:

- ``rows`` holds the weighted rows, and reads them in blocks.
- ``preprocessing`` describes the columns, and sets a repeated row aside.
- ``whitening`` finds the coordinates in which EM works.
- ``starts`` finds a starting point, and runs EM from it on growing samples.
- ``em`` is the algorithm. ``products`` is a quicker route through its E-step.
- ``priors`` is the M-step of a parametric prior, and ``nonparametric`` of the default.
- ``shrinkage`` corrects the result by cross-validation, if the rows are few.

The others each serve one option. ``size`` serves ``n_components="auto"``,
``incremental`` serves ``partial_fit``, ``long_table`` serves Dask and millions of rows,
and ``conditional`` and ``stochastic`` serve ``conditional=True``.
"""
