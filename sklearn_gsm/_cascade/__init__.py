"""``GSMCascade``, the tree of multipliers in Wainwright and Simoncelli's section 2.3.

Read ``autoregression`` first: it has the paper's formulas. ``hidden_markov`` puts the
multiplier on a grid, and computes the likelihoods and posteriors of trees and images.
``fit`` maximizes that likelihood, and ``estimator`` is the public class.
"""
