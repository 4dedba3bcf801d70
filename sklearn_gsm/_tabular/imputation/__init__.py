"""``GSMImputer``: an ensemble of mixtures that predicts any column. Read it first.

``means`` has the conditional means in the columns' own units, and chooses the ensemble
by their error. ``matching`` gives the draws their spread and their columns' support.
"""
