"""The tree of linked multipliers (Wainwright and Simoncelli, 1999, section 2.3)."""
