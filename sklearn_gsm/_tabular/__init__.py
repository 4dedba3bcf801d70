"""Estimators for tables as they come, which choose their own size.

All four read a table alike, and fit many small Student mixtures to it by one EM.

- ``base`` and ``schema``: a DataFrame's columns as floats, and back. Read them first.
- ``table`` and ``coordinates``: the training rows, and the scale of each column.
- ``mixtures``: the EM, and the ensembles that it fits.
- ``copula``, ``regression``, ``imputation`` and ``outliers``: one estimator each.
  ``predictor`` has what the regressor and the imputer share.
- ``links`` and ``predictive``: a predicted distribution on a column's own support.
"""
