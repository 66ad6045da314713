import pytest

from scaffolder.git.app_paths import AmbiguousRootsError, find_import_roots

LAYOUTS = {
    "flat": ("router/triage.py tests/__init__.py", "."),
    "a package as the module": ("router/triage/__init__.py", "."),
    "src": ("src/router/__init__.py src/router/triage.py setup.py tests/__init__.py", "src"),
    "src that is itself a package": ("src/__init__.py src/router/triage.py", "src"),
    "src with a package beside it": ("src/router/triage.py config/__init__.py", "src ."),
    "a service's folder": ("backend/router/triage.py web/index.js", "backend"),
    "copies in tests and builds": (
        "src/router/triage.py tests/router/triage.py build/lib/router/triage.py",
        "src",
    ),
    "a subpackage of the same name": (
        "api/router/triage.py lib/__init__.py lib/router/triage.py",
        "api .",
    ),
    "a name that only ends the same": ("myrouter/triage.py src/router/triage.py", "src"),
    "sibling packages": (
        "packages/router/src/router/triage.py packages/core/src/core/__init__.py "
        "packages/ui/src/index.js",
        "packages/router/src packages/core/src",
    ),
    "projects elsewhere": (
        "apps/api/router/triage.py libs/core/pyproject.toml libs/core/core/__init__.py "
        "examples/demo/pyproject.toml examples/demo/demo/__init__.py",
        "apps/api libs/core",
    ),
    "a namespace over two projects": (
        "a/src/router/triage.py b/src/router/prompts/__init__.py",
        "a/src b/src",
    ),
    "services that each have the same package": (
        "a/router/__init__.py a/router/triage.py b/setup.py b/router/__init__.py",
        "a",
    ),
    "src beside a flat entry point": ("router/triage.py setup.py src/core/__init__.py", ". src"),
    "src imported as a package": ("router/triage.py setup.py src/__init__.py src/openai.py", "."),
    "a folder that would hide the standard library": (
        "router/triage.py setup.py src/logging.py src/core/__init__.py",
        ".",
    ),
    "a module that is not there": ("src/router/__init__.py", "src"),
    "no Python at all": ("README.md", "."),
}


@pytest.mark.parametrize(("paths", "roots"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_roots_are_found_from_the_entry_point(paths, roots):
    assert find_import_roots(set(paths.split()), "router.triage") == roots.split()


def test_src_is_no_root_when_the_entry_point_names_it():
    assert find_import_roots({"setup.py", "src/main.py", "src/openai.py"}, "src.main") == ["."]


def test_a_module_at_the_root_is_meant_before_a_deeper_namesake():
    assert find_import_roots({"main.py", "tools/main.py"}, "main") == ["."]


@pytest.mark.parametrize("paths", [{"a/main.py", "b/main.py"}, {"main.py", "src/main.py"}])
def test_two_equally_likely_roots_are_an_error_that_names_the_key(paths):
    with pytest.raises(AmbiguousRootsError, match=r"prompts\.import_roots"):
        find_import_roots(paths, "main")
