"""Mixtures of Gaussian scale mixtures whose parameters are known.

Read ``mixture`` first, which has their densities, marginals and samples. ``tails``
computes their CDFs and p-values, ``conditional`` the distribution of one column given
the others, and ``wiener`` their posterior means under noise.
"""
