"""Support code that every estimator uses. None of it is statistics.

``validation`` checks parameters and rows, ``estimators`` has the mixins, ``meta``
handles estimators that are passed to ours, and ``frames`` keeps column names.
``parallel`` divides work, under the limit on threads in ``blas``. ``partitions`` reads
Dask's collections for a fit, and ``lazy`` returns them. Read ``types`` first: its
aliases appear in every signature.
"""
