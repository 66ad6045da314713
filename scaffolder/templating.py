"""The bundled Jinja templates."""

from collections.abc import Callable, Mapping
from importlib.resources import files

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def template_environment(folder: str, filters: Mapping[str, Callable[..., str]]) -> Environment:
    """Load the templates in `templates/FOLDER`. Only `filters` escape anything."""
    environment = Environment(
        loader=FileSystemLoader(str(files("scaffolder") / "templates" / folder)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment
