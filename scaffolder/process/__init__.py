"""Supervised worker processes: one for each arm, one for scorers and one for the judge."""
