"""The weights of a convex blend, learned record by record. No I/O and no clock."""
