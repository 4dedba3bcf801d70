"""Ensembles of small Student mixtures, which all the estimators of tables are made of.

- ``student``: one mixture, and what it says of a row's missing values.
- ``partition``: the random trees that start a mixture.
- ``em`` and ``shrinkage``: a few steps of strongly regularized EM.
- ``ensemble``: many such mixtures, each fitted without some of the rows.
"""
