"""The grouping of rows by their missing values, which ``completion`` has."""

from .completion import PatternGroup, group_rows

__all__ = ["PatternGroup", "group_rows"]
