"""Estimators for tables as they come, which choose their own size.

The estimators are in ``regressor``, ``imputer``, ``copula`` and ``outliers``. All four
read a table alike, and fit many small Student mixtures to it by one EM. From
``GSMRegressor.fit`` to a prediction, a row passes through these files in turn.

- ``predictor`` and ``base``: the base classes, which check the input and keep the fit.
- ``schema``: a DataFrame's columns as floats, and back.
- ``table``: the merged training rows, and the coordinates of each column.
- ``ensemble``: many mixtures, each fitted without some of the rows.
- ``em`` and ``mixture``: the fit of one mixture, and what it says of missing values.
- ``calibration``: the members' forecasts, and what held-out rows correct in them.
- ``predictive``: a predicted distribution on a column's own support.

To try the target's normal scores, the regressor also fits its distribution by
``copula/margin``. That can be read later, with the copula.
"""
