"""Makes shopping lists from recipes."""
