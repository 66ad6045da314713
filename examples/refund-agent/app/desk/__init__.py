"""The help desk of a furniture shop."""
