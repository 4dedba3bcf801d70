"""The patch method, which denoises a tile under a learned prior of small patches.

Read ``method.py`` first, which runs two stages with the constants of ``settings.py``.

The first stage is ``local.py``. It uses the prior of ``prior.py``, whose likely
components ``shortlist.py`` finds. The second, non-local stage is ``groups.py``. It
filters the patches that ``matching.py`` finds to be alike. Both stages get the noise's
covariance from ``spectrum.py``.
"""
