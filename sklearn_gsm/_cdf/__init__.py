"""Monotone networks as the CDFs of columns."""
