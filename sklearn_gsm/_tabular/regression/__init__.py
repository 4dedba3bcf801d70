"""``GSMRegressor``: an ensemble of mixtures that predicts one column. Read it first.

``coordinates`` has linear coordinates and normal scores, and ``choice`` takes one.
``calibration`` turns the members' forecasts into one distribution, which
``validation`` fits to the rows that they left out.
"""
