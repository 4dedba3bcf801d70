"""Estimators of whole images."""
