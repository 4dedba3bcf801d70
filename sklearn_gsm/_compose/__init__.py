"""``TransformedDensity``: a density that is fitted after an invertible transformer.

Read ``density`` first, which has the estimator. ``fitting`` turns a transformer into a
list of the invertible maps in ``maps``. ``truncation`` confines the density to their
range, and keeps its tails near the data. ``ties`` scores constant columns and columns
on a step.
"""
