"""``ImageDensity``, a normalized density of whole images, and their code lengths.

Read ``density`` first, for the estimator, and then ``chain_rule``, for the model.
``grid`` finds the step between pixel values. ``base`` makes them continuous, and has
the scoring methods, which ``GSMCascade`` also inherits.

``pixels`` gives exact probabilities, ``sampling`` draws images and ``anomalies`` finds
defects. They use a sample of ``tiles``, or its histogram.
"""
