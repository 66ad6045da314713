"""`scaffold schema`."""

import json


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    from scaffolder.plan.model import json_schema

    print(json.dumps(json_schema(), indent=2))
