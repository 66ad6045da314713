"""The app's outputs as JSON, and JSON as what a scorer is given."""
