"""Gaussian scale mixtures (GSMs) of rows (Wainwright and Simoncelli, 1999).

Read ``density`` first: it has ``GSMDensity``. The mathematics comes in this order, each
part built on those before it:

- ``quadrature`` has the integral over the multiplier, which defines the density.
- ``priors`` has the distributions of the multiplier.
- ``radial`` tabulates the density as a function of the Mahalanobis radius.
- ``conditioning`` has the distribution of missing values, given the observed ones.
- ``model`` has a mixture with known parameters, and all that is computed from one.
- ``fit`` estimates the parameters.

``frozen`` checks given parameters, and ``histogram_fit`` has the paper's own fit.
"""
