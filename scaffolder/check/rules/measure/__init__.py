"""The rules for the `measure` section."""
