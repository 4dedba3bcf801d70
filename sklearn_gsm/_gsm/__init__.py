"""Gaussian scale mixtures of rows."""
