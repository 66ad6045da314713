import json
import re
from collections import defaultdict

import jsonschema
import pytest
from ruamel.yaml import YAML

from check.sample_plans import COMPLETE, SMALLEST
from scaffolder.plan import expressions
from scaffolder.plan.document import parse_plan
from scaffolder.plan.schema import json_schema
from support.drift import ROOT, assert_current

SCHEMA = json_schema()
PAGE = ROOT / "docs/plan.md"


def forms(node):
    """Each mapping with fixed keys that a value may be, after the step that leads to it."""
    if "$ref" in node:
        yield "", SCHEMA["$defs"][node["$ref"].rpartition("/")[2]]
    for form in node.get("anyOf", []) + node.get("oneOf", []):
        yield from forms(form)
    for step, inner in (("[]", node.get("items")), (".NAME", node.get("additionalProperties"))):
        if isinstance(inner, dict):
            yield from ((step, form) for _, form in forms(inner))


def rows(mapping, listed, prefix="", descend=True):
    """A row for each key. `listed` has the place of each key so far, so that none stands twice."""
    repeated = defaultdict(list)
    for key, node in mapping["properties"].items():
        meaning = node.get("description") or next(forms(node))[1]["description"]
        if key in mapping.get("required", []):
            meaning = f"Required. {meaning}"
        elif (default := node.get("default")) not in (None, [], {}):
            meaning += f" Default: `{json.dumps(default).strip(chr(34))}`."
        if (place := listed.setdefault((key, meaning), prefix)) != prefix:
            repeated[place].append(key)
            continue
        yield f"| `{prefix}{key}` | {meaning} |"
        # The keys of a number are listed under the metric, though coverage comes before it.
        inner = forms(node) if descend and key not in ("coverage", "also") else ()
        for step, form in inner:
            yield from rows(form, listed, f"{prefix}{key}{step}.")
    for place, keys in repeated.items():
        names = ", ".join(f"`{prefix}{key}`" for key in keys)
        yield f"| {names} | As for `{place.rstrip('.')}`. |"


def table(title, lines):
    return "\n".join([f"### {title}", "", "| Key | Meaning |", "|---|---|", *lines])


def test_the_key_tables_have_not_drifted():
    listed = {}
    tables = [table("Top level", rows(SCHEMA, listed, descend=False))]
    for name, node in SCHEMA["properties"].items():
        tables += [table(f"`{name}{step}`", rows(form, listed)) for step, form in forms(node)]
    assert_current("docs/plan.md", "\n\n".join(tables))


def test_the_schema_file_has_not_drifted():
    assert_current("schemas/plan.schema.json", json.dumps(SCHEMA, indent=2))


@pytest.mark.parametrize("text", [COMPLETE, SMALLEST], ids=["complete", "smallest"])
def test_the_schema_accepts_a_sound_plan_and_refuses_a_misspelt_key(text):
    load = YAML(typ="safe", pure=True).load
    validator = jsonschema.Draft202012Validator(SCHEMA)
    validator.validate(load(text))
    assert not validator.is_valid(load(text.replace("at_most", "at_mots")))


def test_the_plan_on_the_page_is_read_without_a_problem():
    text = re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert parse_plan(text, PAGE).problems == []


def test_the_page_lists_every_function_and_method():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/scoring.md").read_text()))
    assert {*expressions.FUNCTIONS, *expressions.METHODS} <= listed
