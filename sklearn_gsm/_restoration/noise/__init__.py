"""The noise of an image: its model, its estimate, and the steps that make it Gaussian.

Read ``model.py`` first, and then ``estimate.py``. The estimate starts from the patches
of ``sample.py``. ``curve.py`` fits the variance against intensity, and ``spectrum.py``
the level and the spatial correlation, each with one of the networks of ``network.py``.
``wild.py`` keeps pixels without a usable value out of the sample.

The methods of denoising assume Gaussian noise of constant variance. ``stabilizer.py``
makes the variance constant, and ``hot_pixels.py`` removes outliers beforehand.
``clipping.py`` afterwards removes the bias that clipping at black and white leaves.
"""
