"""Divisive normalization: dividing each row by an estimate of its multiplier.

Read ``normalizer`` first, which has ``DivisiveNormalizer`` and the paper's normalized
coefficient. ``second_moment`` estimates the scatter for ``method="ml"``, ``radial_map``
implements ``method="radial"``, and ``gaussianity`` computes the estimator's score.
``generalized`` is the map of ``method="generalized"``, and ``generalized_fit`` its fit.
"""
