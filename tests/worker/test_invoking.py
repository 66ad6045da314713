"""Entry points that are called through `invoke`. test_frameworks.py has the real LangGraph."""

import pytest

from support.workers import app

pytestmark = pytest.mark.usefixtures("forked_workers")

GRAPH = """
class Graph:
    checkpointer, threads = {saver}, set()

    def invoke(self, input, config=None, **more):
        if config:
            self.threads.add(config["configurable"]["thread_id"])
        return [input, len(self.threads)]

run = Graph()
"""


@pytest.mark.parametrize(("saver", "threads"), [("None", [0, 0]), ("object()", [1, 2])])
def test_an_object_gets_the_inputs_as_one_mapping(tmp_path, saver, threads):
    with app(tmp_path, GRAPH.format(saver=saver)) as worker:
        outputs = [*worker.outputs("a"), *worker.outputs("b")]
    assert outputs == [[{"x": x}, count] for x, count in zip("ab", threads, strict=True)]


def test_a_method_that_names_the_inputs_gets_them_as_keywords(tmp_path):
    source = "class Desk:\n    def invoke(self, x): return x * 2\nrun = Desk()"
    with app(tmp_path, source) as worker:
        assert worker.outputs("a") == ["aa"]
