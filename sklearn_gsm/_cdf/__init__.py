"""``MonotoneCDFDensity``: each column's CDF is a small monotone neural network.

Read ``network`` first, which has the formulas of Ballé et al. (2018). ``column`` mixes
networks and spikes into a column's distribution, ``density`` is the estimator, and
``coding`` tabulates probabilities for an entropy coder.

``fit`` takes a column through the steps of penalized maximum likelihood, none of which
is random. ``modes`` divides the rows among the modes, ``tails`` judges each tail, and
``likelihood`` groups the values into bins. ``fisher_scoring`` then maximizes the
likelihood from each of the ``starts``.
"""
