"""Random apps, each run by the product and plainly. The two runs must agree.

The plain run is the truth: each arm in a process of its own, one call at a time, live. A scenario
is a client (`clients.py`), some traits (`traits/`) and some events (`events.py`). After each
event `oracle.py` compares the two runs, from what the product printed and what the servers in
`world.py` saw. Nothing here reads the product's stores or calls its internals.

To cover a new feature, add a `trait(...)` or an `@event`. `python -m twin --help`, in `tests/`,
says how to run many seeds or one scenario.
"""
