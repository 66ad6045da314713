"""The rules for the `data` section."""
