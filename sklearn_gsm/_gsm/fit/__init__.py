"""Maximum likelihood for a mixture of Gaussian scale mixtures, by the EM algorithm.

Read ``e_step``, ``m_step`` and ``em`` first: they are the algorithm, for all components
at once. The folder ``priors`` has the M-step of the priors, and ``products`` a quicker
route through the E-step.

``stages`` is a whole fit. It runs ``preprocessing``, ``starts``, EM and ``shrinkage``,
and returns the ``result``. ``size`` chooses the number of components, ``incremental``
serves ``partial_fit``, ``long_table`` serves Dask and millions of rows, and the
folder ``conditional`` serves ``conditional=True``. ``rows`` and ``settings`` hold the
inputs of all of these.
"""
