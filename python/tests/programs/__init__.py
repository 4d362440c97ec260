"""Random NumPy programs whose answers do not depend on the order of their sums."""
