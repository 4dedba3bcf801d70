"""The base classes of the estimators whose samples are images, and ``SubbandModel``.

Read ``subband_model`` first. It is the simplest such estimator: it fits one density to
each subband. ``base`` has what it shares with ``ImageDensity``, ``GSMCascade`` and
``GSMDenoiser``.
"""
