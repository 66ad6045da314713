"""What a run yields: one table, from which every figure is read."""
