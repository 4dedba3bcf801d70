"""Estimators for tables as they come, which choose their own size.

- ``base`` and ``schema``: a DataFrame's columns as floats, and back. Read them first.
- ``copula``: ``GSMCopula``, a density of whole tables, with an introduction of its own.
- ``regression`` and ``outliers``: the regressor and the outlier detector, likewise.
- ``imputer``: ``GSMImputer``, whose draws ``matching`` calibrates.
- ``links`` and ``predictive``: a predicted distribution on a column's own support.

The regressor and the imputer fit many small Student mixtures, each to part of the rows,
and condition them on a row's observed values with ``_gsm.conditioning``.

- ``table``: the training rows, standardized, and what is discrete about each column.
- ``partition``: the random trees that start a mixture.
- ``student_mixture`` and ``shrinkage``: a few steps of strongly regularized EM.
- ``ensemble``: the mixtures of one size, and the search over sizes.
"""
