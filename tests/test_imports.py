"""No modules import each other in a circle, even inside a function or only for a type."""

from graphlib import CycleError, TopologicalSorter

import grimp


def a_circle_in(package):
    """Return the modules of some circle, each before one that it imports, or none."""
    graph, order = grimp.build_graph(package, cache_dir=None), TopologicalSorter()
    for module in graph.modules:
        order.add(module, *graph.find_modules_that_directly_import(module))
    try:
        order.prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_circle():
    assert not (circle := a_circle_in("scaffolder")), " imports ".join(circle)


def test_lazy_and_type_only_imports_count(tmp_path, monkeypatch):
    package = tmp_path / "round"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("def later():\n    from . import b\n")
    (package / "b.py").write_text("if TYPE_CHECKING:\n    import round.a\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(a_circle_in("round")) == {"round.a", "round.b"}
