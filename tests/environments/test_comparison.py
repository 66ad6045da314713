"""Whether two versions ask for different libraries. Nothing is installed."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scaffolder.environments.comparison import differences
from scaffolder.environments.python_pins import requirement_pins
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from support.repos import commit, write

ARMS = [Arm("baseline", ref="HEAD"), Arm("candidate")]
CODE = {"svc/app.py": "", "svc/app.mjs": ""}
SCRIPT = {"entry_point": "svc/app.mjs:run"}


def outcome(root, old, new, **app):
    commit(root, CODE | old)
    write(root, new)
    app = app if "command" in app else {"entry_point": "app:run"} | app
    found = differences(AppSource(App(model="m", **app), root, ARMS), ARMS)
    if not found:
        return "agree"
    [difference] = found
    if difference.fault:
        assert "`environment: shared`" in difference.fault.help
        return difference.fault.message
    return "build" if difference.needs_building else "share"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a==1\nb>=2", "B >= 2  # why\r\n\r\nA == 1", "agree"),
        ("a==1 \\\n  --hash=sha256:0", "a==1 --hash=sha256:1", "agree"),
        ("a==1", "a==1\n".encode("utf-16"), "agree"),
        ("a==1\nb", "a==2\nb", "build"),
        ("a==1", "a[fast]==1", "build"),
        ("a==1", "a==1\nb==1", "build"),
        ("a==1", "a==1\nb>=1", "share"),
        ("./w/a-1.0-py3-none-any.whl", "w/a-2.0-py3-none-any.whl", "build"),
        ("a @ git+https://h.invalid/a@v1", "-e git+https://h.invalid/a@0123abc#egg=a", "build"),
        ("a @ git+https://h.invalid/a@v1", "a @ git+https://h.invalid/a@main", "not pinned"),
        ("a>=1", "a>=2", "baseline asks for `>=1`, and candidate asks for `>=2`"),
        ("a", "a==2", "baseline asks for `any`"),
        ("a==1.*", "a==2.*", "not pinned"),
        ("a==1", "a~=2.0", "not pinned"),
    ],
)
def test_requirements(tmp_path, old, new, expected):
    assert expected in outcome(tmp_path, {"requirements.txt": old}, {"requirements.txt": new})


def project(*needs, more=""):
    return f'[project]\nname = "app"\ndependencies = {json.dumps(needs)}\n{more}'


def uv_lock(a="1", inner="1", ruff="1", own="0.1", fancy="1"):
    def package(name, version, more=""):
        return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{more}\n'

    return "".join(
        [
            package("app", own, 'source = {editable = "."}\ndependencies = [{name = "a"}]'),
            'dev-dependencies = {dev = [{name = "ruff"}]}\n',
            'optional-dependencies = {fancy = [{name = "fancy"}]}\n',
            package("a", a, 'dependencies = [{name = "inner"}]'),
            *map(package, ("inner", "ruff", "fancy"), (inner, ruff, fancy)),
        ]
    )


def npm_lock(a="1.0.0", lint="1.0.0", own="1.0.0"):
    packages = {"node_modules/a": {"version": a}, "node_modules/lint": {"version": lint, "dev": 1}}
    return json.dumps({"packages": {"": {"version": own}, **packages}})


def manifest(wanted):
    return json.dumps({"dependencies": {"a": wanted}})


UV = {"uv.lock": uv_lock(), "svc/pyproject.toml": project("a"), "pyproject.toml": project("a")}
NPM = {"package.json": manifest("^1.0.0"), "package-lock.json": npm_lock()}
POETRY = '[[package]]\nname = "a"\nversion = "{}"\ngroups = ["{}"]'
PIPENV = '{{"_meta": {{}}, "default": {{"a": {{"version": "=={}"}}}}}}'
INCLUDES = {
    "requirements.txt": "a\n-c pins/all.txt",
    "pins/all.txt": "a==1\n-r ../requirements.txt",
}


@pytest.mark.parametrize(
    ("old", "new", "app", "expected"),
    [
        (UV, {"uv.lock": uv_lock(inner="2")}, {}, "build"),
        (UV, {"uv.lock": uv_lock(inner="2")}, {"paths": ["svc"]}, "build"),
        (UV, {"uv.lock": uv_lock(inner="2")}, {"command": "uvicorn app:run"}, "build"),
        (UV, {"uv.lock": uv_lock(inner="2")}, SCRIPT, "agree"),
        (UV, {"uv.lock": uv_lock(ruff="2", own="0.2", fancy="2")}, {}, "agree"),
        (UV, {"pyproject.toml": project("a>=2")}, {}, "changes `a`, and uv.lock does not"),
        (UV, {"uv.lock": "<<<<<<< HEAD"}, {}, "uv.lock cannot be read"),
        (UV, {"uv.lock": "package = 1"}, {}, "uv.lock cannot be read"),
        (UV | {"svc/requirements.txt": "a==1"}, {"uv.lock": uv_lock(a="2")}, {}, "agree"),
        (UV | {".python-version": "3.11"}, {".python-version": "3.12"}, {}, "build"),
        (INCLUDES, {"pins/all.txt": "a==2"}, {}, "build"),
        (
            INCLUDES | {"requirements-dev.txt": "b==1"},
            {"requirements-dev.txt": "b==2"},
            {},
            "agree",
        ),
        (
            INCLUDES | {"constraints.txt": "b==1"},
            {"constraints.txt": "b==2"},
            {},
            "differ in constr",
        ),
        (
            {"requirements.txt": "-e .", "pyproject.toml": project("a==1")},
            {"pyproject.toml": project("a==2")},
            {},
            "build",
        ),
        (
            {"requirements.txt": "a==1", "pyproject.toml": project("a==1")},
            {"pyproject.toml": project("a==2")},
            {},
            "requirements.txt does not",
        ),
        (
            {"requirements.txt": "w/a-1-py3-none-any.whl", "w/a-1-py3-none-any.whl": "old"},
            {"w/a-1-py3-none-any.whl": "new"},
            {},
            "build",
        ),
        (
            {"pyproject.toml": project("a==1")},
            {"pyproject.toml": project("a==1", more='version = "2"')},
            {},
            "agree",
        ),
        (
            {"setup.py": "install_requires=['a==1']"},
            {"setup.py": "install_requires=['a>1']"},
            {},
            "not pinned",
        ),
        (
            {"poetry.lock": POETRY.format(1, "main")},
            {"poetry.lock": POETRY.format(2, "main")},
            {},
            "build",
        ),
        (
            {"poetry.lock": POETRY.format(1, "dev")},
            {"poetry.lock": POETRY.format(2, "dev")},
            {},
            "agree",
        ),
        ({"Pipfile.lock": PIPENV.format(1)}, {"Pipfile.lock": PIPENV.format(2)}, {}, "build"),
        ({}, {"requirements.txt": "a==1"}, {}, "share"),
        (NPM, {"package-lock.json": npm_lock(a="1.1.0")}, SCRIPT, "build"),
        (NPM, {"package-lock.json": npm_lock(a="1.1.0")}, {}, "agree"),
        (NPM, {"package-lock.json": npm_lock(lint="2.0.0", own="2.0.0")}, SCRIPT, "agree"),
        (NPM, {"package-lock.json": npm_lock(lint="2.0.0")}, SCRIPT | {"build": "tsc"}, "build"),
        (NPM, {"package.json": manifest("^2.0.0")}, SCRIPT, "package-lock.json does not"),
        (NPM | {"pnpm-lock.yaml": "a@1"}, {"pnpm-lock.yaml": "a@2"}, SCRIPT, "build"),
        ({"package.json": manifest("1.0.0")}, {"package.json": manifest("2.0.0")}, SCRIPT, "build"),
        (
            {"package.json": manifest("^1.0.0")},
            {"package.json": manifest("^2.0.0")},
            SCRIPT,
            "not pinned",
        ),
    ],
)
def test_other_listings(tmp_path, old, new, app, expected):
    assert expected in outcome(tmp_path, old, new, **app)


@settings(max_examples=200)
@given(
    st.sampled_from(["a", "A_b.c", "x1-2"]),
    st.sampled_from(["", "[fast]", " [a, b]"]),
    st.lists(
        st.sampled_from(["==1.0", "== 2", "===3", "==1.*", ">=1", "~=1.2", "!=2"]), max_size=2
    ),
    st.sampled_from(["{}", " ({})", " {} "]),
    st.sampled_from(["", "; python_version == '3.11'", ';os_name=="nt"']),
)
def test_a_requirement_is_read_as_pips_own_parser_reads_it(name, extras, versions, form, marker):
    line = name + extras + (form.format(",".join(versions)) if versions else "") + marker
    theirs = Requirement(line)
    is_exact = any(x.operator in ("==", "===") and "*" not in x.version for x in theirs.specifier)
    [(own_name, pin)] = requirement_pins([line]).items()
    assert (own_name, pin.is_exact) == (canonicalize_name(theirs.name), is_exact)
