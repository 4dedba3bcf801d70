"""The fit of column 0 given the other columns, for ``conditional=True``.

Read ``optimization`` first, which continues from a joint fit by L-BFGS. Large mixtures
of Students, and Students in bins, are fitted by ``stochastic`` with ``student``'s
gradient. ``bins`` has what else a fit needs if column 0 has a ``bin_width``.
"""
