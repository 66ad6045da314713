"""Each arm's own libraries: whether the arms' pins differ, and an environment for each if so."""
