"""Images as users pass them, turned into checked arrays of pixels.

An image may be an array, a Pillow image or the path of a file. Read ``images`` first:
it has the checks and the readers that the estimators call. They all go through
``open_image`` in ``files``, which leaves the decoding to ``tiff``, ``pillow`` or
``unscaled``. ``frames`` defines what those return, and ``psf`` reads a point spread
function.
"""
