"""Gaussian scale mixtures whose parameters are known.

Read ``component`` first, which is one GSM, and then ``mixture``, which mixes several.
``tails`` computes their CDFs and p-values, ``wiener`` their posterior means under
noise, and ``conditional`` the density of one column given the others. ``cells``
scores values that lie on a step. ``mahalanobis`` and ``covariance`` have the linear
algebra, and ``whitening`` the coordinates in which a fit works.
"""
