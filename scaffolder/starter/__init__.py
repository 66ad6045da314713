"""A first plan, filled in as far as the app and its cases can be read."""
