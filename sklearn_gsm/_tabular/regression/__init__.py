"""``GSMRegressor``: an ensemble of mixtures that predicts one column. Read it first.

``target`` takes the target into the mixtures' coordinates and back. ``calibration``
turns the members' forecasts into one distribution. ``search`` fits that, and chooses
the coordinates, on the rows that the members left out.
"""
