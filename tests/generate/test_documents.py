"""The README and pyproject.toml."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from scaffolder.errors import ScaffoldError
from scaffolder.generate.project import generate_project
from scaffolder.generate.render import prose
from scaffolder.generate.requirement import direct_reference, parse_requirement, recorded_url
from scaffolder.plan.document import read_plan
from scaffolder.yaml_text import double_quoted
from support.projects import HOSTILE, PLAN, app_with_plan, contents
from support.repos import write


def dependencies(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]


def test_hostile_text_is_shown_as_typed_in_the_readme(tmp_path):
    text = json.dumps(HOSTILE)
    typed = PLAN.replace("Ship the new routes if they win.", text).replace("routed right", text)
    plan = app_with_plan(tmp_path, typed + f"known_gaps: [{{gap: {text}}}]\n")
    generate_project(read_plan(plan))
    readme = plan.with_name("README.md").read_text()
    assert readme.count(HOSTILE.replace("\n", " ")) == 3
    assert "</script>" not in MarkdownIt().render(readme)


@given(st.text("ab1_*`<>[]()&#;.-+=!\\~|$ ", min_size=1).map(str.strip).filter(bool))
def test_prose_never_becomes_markup(text):
    _, inline, _ = MarkdownIt().parse(prose(text))
    assert [child.content for child in inline.children] == [text]


@given(st.text())
def test_a_quoted_string_means_the_same_in_toml_and_yaml(text):
    assert tomllib.loads(f"a = {double_quoted(text)}")["a"] == text
    assert YAML(typ="safe", pure=True).load(f"a: {double_quoted(text)}")["a"] == text


def test_a_requirement_is_remembered_without_its_credentials(tmp_path):
    plan = app_with_plan(tmp_path)
    url = "git+https://me:marker@example.invalid/tool.git@v1"
    assert not list(generate_project(read_plan(plan), requirement=url).notes())
    search = "  optimize: {optimizer: mipro, file: p.json, program: 'a:b'}\n  baseline:"
    write(plan.parent, {"plan.yaml": PLAN.replace("  baseline:", search)})
    generate_project(read_plan(plan))
    wanted = "plan-to-eval[mipro] @ git+https://example.invalid/tool.git@v1"
    assert dependencies(plan.parent) == [wanted]
    assert not any(b"marker" in content for content in contents(plan.parent).values())


@pytest.mark.parametrize(
    ("record", "url"),
    [
        ({"url": "file:///src/tool", "dir_info": {"editable": True}}, "file:///src/tool"),
        ({"url": "https://u:p@example.invalid/t.whl?token=p"}, "https://example.invalid/t.whl"),
        (
            {
                "url": "ssh://git@example.invalid/t.git",
                "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
                "subdirectory": "tool",
            },
            "git+ssh://git@example.invalid/t.git@abc#subdirectory=tool",
        ),
    ],
)
def test_the_installers_record_becomes_a_direct_reference(record, url):
    assert recorded_url(record) == url


def test_a_local_repository_is_written_so_that_an_old_pip_accepts_it():
    reference = direct_reference("git+file:///src/tool@abc")
    assert reference == "plan-to-eval @ git+file://localhost/src/tool@abc"


@pytest.mark.parametrize("typed", ["plan-to-eval", "plan-to-eval==1", "", "https://[x/t.whl"])
def test_a_requirement_without_an_address_is_refused(typed):
    with pytest.raises(ScaffoldError, match="neither a URL"):
        parse_requirement(typed)
