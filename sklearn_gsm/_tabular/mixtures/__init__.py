"""The mixture of Student distributions that all the estimators of tables are made of.

It is in ``student``.
"""
