"""What reading says about an app is compared with what importing it shows."""

import json
from textwrap import dedent

import pytest

from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.check.code.signatures import absent_field, parameters, returned_fields
from scaffolder.experiment import App, Arm
from scaffolder.git.app_source import AppSource
from support.commands import python
from support.repos import commit

IMPL = """
    def route(message): ...
    def _hidden(message): ...
    class Base:
        def __call__(self, message): ...
        def ask(self, message): ...
        @classmethod
        def make(cls, message): ...
        @staticmethod
        def pure(message): ...
    class Router(Base): ...
"""

# Each is a package's `__init__`, in which `x` can be called with `message`.
FOLLOWED = [
    "from .impl import route as x",
    "from . import impl\nx = impl.route",
    "import PACKAGE.impl\nx = PACKAGE.impl.route",
    "import PACKAGE.impl as other\nx: object = other.route",
    "from .impl import *\nx = route",
    "from .named import *",
    "try:\n    from .named import x\nexcept ImportError:\n    pass",
    "if True:\n    async def x(message): ...",
    "x = lambda message: 1",
    "def x(message): ...\nclass P:\n    def __init__(self): self.x = 1",
    "def x(old): ...\ndef x(message): ...",
    "def f(message): ...\nx = f\ndef f(other): ...",
    "import functools\n@functools.lru_cache(3)\ndef x(message): ...",
    "from .impl import Router\nx = Router()",
    "from .impl import Router\nx = Router().ask",
    "from .impl import Router\nx = Router.make",
    "from .impl import Router\nx = Router.pure",
    "class x:\n    def __init__(self, message): ...",
]
UNDECIDED = [
    "def __getattr__(name):\n    if name == 'x': return dict\n    raise AttributeError",
    "globals().update(x=lambda message: 1)",
    "def f():\n    global x\n    x = lambda message: 1\nx = 3\nf()",
    "import sys\nsetattr(sys.modules[__name__], 'x', lambda message: 1)",
    "try:\n    from .fast import x\nexcept ImportError:\n    from .named import x",
    "from functools import partial\nx = partial(lambda db, message: 1, 0)",
    "def inject(f): return lambda message: 1\n@inject\ndef x(db, text): ...",
    "x, y = (lambda message: 1), 2",
    "class R:\n    def __init__(self): self.ask = lambda message: 1\nx = R().ask",
    "from dataclasses import dataclass\n@dataclass\nclass x:\n    message: str",
    "class A:\n    def f(s, no): ...\nclass B(A): ...\nclass C(A):\n    def f(s, message): ...\n"
    "class D(B, C): ...\nx = D().f",
]
ABSENT = [
    "",
    "from .impl import *",
    "from .unlisted import *",
    "from .impl import nothing as x",
    "from .nowhere import x",
    "def f():\n    def x(message): ...",
    "if __name__ == '__main__':\n    x = 1",
    "from . import x",
    "from .impl import Router\nx = Router().nothing",
]

RETURNS = """
    from __future__ import annotations
    from dataclasses import KW_ONLY, InitVar, dataclass
    from typing import Annotated, ClassVar, NamedTuple, Optional, TypedDict
    import pydantic
    from pydantic import BaseModel, ConfigDict, Field, computed_field

    @dataclass
    class Point:
        x: int = 0
        limit: ClassVar[int] = 1
        seed: InitVar[int] = 2
        _: KW_ONLY
        @property
        def size(self): return 1
    @dataclass(kw_only=True)
    class Labelled(Point):
        label: str = ""
    class Undecorated(Labelled):
        extra: int = 0
    class Model(pydantic.BaseModel):
        at: Point | None = None
        secret: str = Field("", exclude=True)
        _private: int = 0
        @computed_field
        @property
        def total(self) -> int: return 1
    class Child(Model):
        more: int = Field(0, alias="More")
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")
    class Keys(TypedDict):
        a: int
    class MoreKeys(Keys, total=False):
        b: int
    class Pair(NamedTuple):
        left: int = 0
    class Free:
        a: int

    def inherited() -> Undecorated: return Undecorated()
    def model() -> "Optional[Child]": return Child()
    def keys() -> Annotated[MoreKeys, "x"]: return {"a": 1, "b": 2}
    def pair() -> Pair: return Pair()
    async def either() -> Pair | Keys: ...
    def base() -> Model: ...
    def extensible() -> Open: ...
    def mapping() -> dict[str, int] | Pair: ...
    def free() -> Free: ...
    def stream() -> Pair: yield
"""

PROBE = """
    import importlib, json, sys
    def works(name):
        try:
            result = importlib.import_module(name).x(message="")
        except Exception:
            return False
        getattr(result, "close", int)()
        return True
    print(json.dumps([works(name) for name in sys.argv[1:]]))
"""

PACKAGES = {source: f"p{n}" for n, source in enumerate(FOLLOWED + UNDECIDED + ABSENT)}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    files = {"returns.py": RETURNS, "newer.py": "def x[T](message: T) -> t'': ..."}
    files |= {"ring/__init__.py": "from .a import *", "ring/a.py": "from . import *"}
    files |= {"starred.py": "from os.path import *", "fast.cpython-311-x86_64-linux-gnu.so": ""}
    files |= {"lazy.py": "__getattr__ = loader()"}
    for source, name in PACKAGES.items():
        files[f"{name}/__init__.py"] = source.replace("PACKAGE", name)
        files[f"{name}/impl.py"] = IMPL
        files[f"{name}/named.py"] = "__all__ = ['x']\ndef x(message): ..."
        files[f"{name}/unlisted.py"] = "__all__ = []\ndef x(message): ..."
    root = tmp_path_factory.mktemp("app")
    commit(root, files)
    return root


@pytest.fixture(scope="module")
def find(app):
    source = AppSource(App(entry_point="returns:pair", model="", repo=".."), app / "eval")
    resolver = Resolver(Codebase(source, source.tree(Arm("baseline", ref="main"))))
    return lambda reference: Target(resolver, reference)


def test_python_agrees_on_which_names_exist(app):
    works = json.loads(python("-c", dedent(PROBE), *PACKAGES.values(), cwd=app).stdout)
    assert dict(zip(PACKAGES, works, strict=True)) == {s: s not in ABSENT for s in PACKAGES}


@pytest.mark.parametrize("source", FOLLOWED)
def test_a_name_is_followed_to_its_parameters(find, source):
    function = find(f"{PACKAGES[source]}:x").function
    assert (parameters(function).names, function.needs_instance) == (["message"], None)


@pytest.mark.parametrize(
    "reference",
    [
        *(f"{PACKAGES[source]}:x" for source in UNDECIDED),
        "newer:x",
        "lazy:filter",
        "starred:x",
        "fast:x",
    ],
)
def test_what_reading_cannot_decide_is_no_fault(find, reference):
    target = find(reference)
    assert (target.absence, target.function, target.is_uncallable) == (None, None, False)


@pytest.mark.parametrize("reference", [*(f"{PACKAGES[each]}:x" for each in ABSENT), "ring:x"])
def test_a_name_that_is_certainly_absent_is_reported(find, reference):
    assert find(reference).absence


def test_declared_fields_are_those_that_the_worker_returns(app, find):
    names = ["inherited", "model", "keys", "pair"]
    script = (
        "import returns, sys; from scaffolder.worker.outputs import to_json\n"
        "for name in sys.argv[1:]: print(to_json(getattr(returns, name)()))"
    )
    outputs = python("-c", script, *names, cwd=app, expect=0).stdout.splitlines()
    targets = [find(f"returns:{name}") for name in names]
    declared = [set(returned_fields(each.resolver, each.function)) for each in targets]
    assert declared == [set(json.loads(output)) for output in outputs]


@pytest.mark.parametrize(
    ("function", "field", "absent"),
    [
        ("model", "at.x", None),
        ("model", "at.nothing", "nothing"),
        ("inherited", "size", "size"),
        ("either", "left", None),
        ("either", "nothing", "nothing"),
        ("base", "more", None),
        *((name, "nothing", None) for name in ("extensible", "mapping", "free", "stream")),
    ],
)
def test_a_field_is_absent_only_if_no_declared_type_can_have_it(find, function, field, absent):
    target = find(f"returns:{function}")
    found = absent_field(target.resolver, target.function, field)
    assert (found and found.name) == absent
