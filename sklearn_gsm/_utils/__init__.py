"""Support code that every estimator uses. None of it is statistics.

``validation`` checks parameters, rows and sizes, and ``frames`` keeps column names.
``estimators`` has the mixins, and handles the estimators that are passed to ours.
``parallel`` divides work among threads and processes. ``partitions`` reads Dask's
collections for a fit, and ``lazy`` returns them. ``adam`` is a stochastic optimizer.
Read ``types`` first: its aliases appear in every signature.
"""
