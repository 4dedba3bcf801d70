"""From pixels to wavelet subbands, and from subbands to rows that a density can model.

A subband (or band) holds an image's responses to one filter, which has a scale (its
level) and an orientation. A row is one coefficient followed by some of its neighbours.

Read ``neighborhoods`` first, which has the transformer from images to rows, and then
``stencil``, whose ``paper_neighborhood`` is the paper's choice of 11 neighbours.
``subbands`` gives all wavelets one interface. ``pyramid`` is the steerable pyramid, and
``spectra`` has its filters.

``orthonormal`` and ``context`` serve the densities of whole images, which need an
orthonormal transform, and rows whose neighbours all come earlier in a fixed order.
"""
