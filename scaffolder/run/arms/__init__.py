"""The arms of a run: which cached answers fit each one, and getting the rest."""
