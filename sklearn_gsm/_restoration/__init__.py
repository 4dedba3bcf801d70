"""Denoising, deblurring and inpainting of images, under Gaussian scale mixtures.

``denoiser.py`` and ``deconvolver.py`` have the estimators, and ``base.py`` their
methods. Read ``image.py`` next, which finds an image's noise with ``noise/``, cuts the
image into ``tiles.py``'s pieces, and hands each to the solver in ``inverse/``.
``volume.py`` sends the blocks of a microscope's volume the same way.

``standardization.py`` makes a tile's noise Gaussian and of unit variance, with the help
of ``channels.py``, and of ``low_counts.py`` where photons are few. That noise is
removed by one of two methods, ``patch/`` or ``bls_gsm.py``. Both get their posterior
means from ``_gsm/model/wiener.py``. ``psnr.py`` scores the result.
"""
