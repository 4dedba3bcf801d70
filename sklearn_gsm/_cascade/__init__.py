"""``GSMCascade``, the tree of multipliers in Wainwright and Simoncelli's section 2.3.

Read ``autoregression`` first: it has the paper's formulas. ``hidden_markov`` puts the
multiplier on a grid, and computes likelihoods and posteriors. With those, ``fit``
maximizes the likelihood, and ``trees``, which turns images into trees, scores images.
``estimator`` is the public class.
"""
