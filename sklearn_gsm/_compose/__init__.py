"""``TransformedDensity``: a density that is fitted after an invertible transformer.

Read ``density`` first, which has the estimator and the change of variables. ``fitting``
fits a transformer step by step, and describes it as one of the ``bijections``. The
log-Jacobians of single steps are in ``jacobians`` and ``elementwise``. ``constants``
sets constant columns aside, and ``cells`` serves columns on a step. ``truncation``
confines the density to the transformer's range, ``taper`` keeps its tails near the
data, and ``parameters`` counts what was fitted.
"""
