"""`scaffold check`: find the gaps in a plan without running anything.

`engine.check_plan` runs every rule in `rules/` over a `CheckContext`, and `rendering` prints the
findings. To add a rule, start at `rules/__init__.py`. `code/` reads the app's Python, and `leaks/`
compares texts.
"""
