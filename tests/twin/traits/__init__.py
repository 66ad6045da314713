"""What apps do around their model. `table.py` says how a trait is written."""

from twin.traits import asking, chance, ruled, surroundings, talks, tools, unsound  # noqa: F401
from twin.traits.table import TRAITS

__all__ = ["TRAITS"]
