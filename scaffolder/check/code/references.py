"""What a plan's `module:name` references lead to in each arm, in words that rules can print."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from scaffolder.check.code.modules import Codebase, Module, may_be_installed
from scaffolder.check.code.resolver import (
    Absent,
    External,
    Function,
    Instance,
    Literal,
    Resolver,
    Value,
)
from scaffolder.check.code.signatures import called
from scaffolder.check.context import CheckContext, once_per_check
from scaffolder.errors import ScaffoldError, suggest
from scaffolder.git.app_paths import AmbiguousRootsError, locate_module
from scaffolder.git.tree import Tree, parents
from scaffolder.phrases import listed

T = TypeVar("T")
Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Fault:
    """What is wrong with a reference, and how to fix it."""

    what: str
    help: str


@dataclass(frozen=True)
class Target:
    """What one `module:name` of the plan refers to in one arm's code."""

    resolver: Resolver
    reference: str
    is_helper: bool = False
    """An adapter or a scorer: it may lie beside the plan."""

    @property
    def value(self) -> Value:
        try:
            return self.resolver.find(self.reference, helpers_first=self.is_helper)
        except RecursionError:
            return None

    @property
    def function(self) -> Function | None:
        """Return what a call runs, if its parameters and return type are as they are written."""
        function = called(self.resolver, self.value)
        return None if function is None or function.is_wrapped else function

    @property
    def absence(self) -> Fault | None:
        module = self.reference.partition(":")[0]
        match self.value:
            case Absent(name=name, owner=None):
                return self._no_module(name)
            case Absent(name=name, owner=owner, known=known):
                return Fault(f"{owner} has no `{name}`", suggest(name, known, "names there"))
            case External() if not self.resolver.code.module(module, helpers_first=self.is_helper):
                return None if self._may_be_a_library(module) else self._no_module(module)
        return None

    @property
    def is_invoked(self) -> bool:
        """Tell whether it is an object with `invoke`, or that method, which takes one mapping."""
        owner, _, name = self.reference.rpartition(".")
        is_method = name in ("invoke", "ainvoke") and ":" in owner
        value = replace(self, reference=owner).value if is_method else self.value
        return isinstance(value, Instance) and not isinstance(
            self.resolver.attribute(value, name if is_method else "invoke"), Absent
        )

    @property
    def is_uncallable(self) -> bool:
        if isinstance(value := self.value, Instance):
            return isinstance(self.resolver.attribute(value, "__call__"), Absent)
        return isinstance(value, Literal) or (isinstance(value, Module) and bool(value.syntax))

    def _may_be_a_library(self, module: str) -> bool:
        source = self.resolver.code.source
        if locate_module(source.app_files, module):
            return False
        with suppress(ScaffoldError):
            package = module.partition(".")[0]
            return "PYTHONPATH" in source.app.env or may_be_installed(source.python, package)
        return True

    def _no_module(self, module: str) -> Fault:
        code, what = self.resolver.code, f"there is no module `{module}`"
        for root, path in locate_module(code.tree.files, module).items():
            return Fault(
                what, f"{path} is not under an import root: add `{root}` to `prompts.import_roots`"
            )
        for path in locate_module(code.source.app_files, module).values():
            if code.source.app.paths:
                return Fault(what, f"if {path} is in this version, add it to `prompts.paths`")
            return Fault(what, f"{path} is only in another version")
        if self.is_helper:
            beside = sorted(file.stem for file in code.source.folder.glob("*.py"))
            others = f"; {suggest(module, beside, 'modules there')}" if beside else ""
            return Fault(what, f"write {module.replace('.', '/')}.py beside the plan{others}")
        return Fault(what, suggest(module, _module_names(code), "app's modules"))


def resolver_for(context: CheckContext, tree: Tree) -> Resolver | None:
    """Make a resolver for these files. Give None while the import roots are in doubt."""
    if absent_roots(context):
        return None
    try:
        return Resolver(Codebase(context.source, tree))
    except AmbiguousRootsError:
        return None


@once_per_check
def resolvers(context: CheckContext) -> dict[str, Resolver]:
    """Make a resolver for each arm, by name. A variant that changes no code is left out."""
    trees = context.trees
    found = {}
    for arm in context.arms:
        changes_code = arm.change is not None and arm.change.file.endswith(".py")
        is_distinct = arm.name in ("baseline", "candidate") or changes_code
        if (
            arm.name in trees
            and is_distinct
            and (resolver := resolver_for(context, trees[arm.name]))
        ):
            found[arm.name] = resolver
    return found


@once_per_check
def absent_roots(context: CheckContext) -> list[int]:
    """List the indexes of the `prompts.import_roots` that are a folder in no version."""
    source, trees = context.source, context.trees
    if not (source.app.import_roots and trees):
        return []
    folders = {".", *(folder for path in source.app_files for folder in parents(path))}
    roots = source.import_roots(next(iter(trees.values())))
    return [
        n
        for n, root in enumerate(roots)
        if root not in folders and not (source.repository.root / root).is_dir()
    ]


def targets(context: CheckContext, reference: str, *, is_helper: bool = False) -> dict[str, Target]:
    """Look a reference up in each arm, by the arm's name."""
    return {
        arm: Target(resolver, reference, is_helper) for arm, resolver in resolvers(context).items()
    }


def entry_points(context: CheckContext) -> dict[str, Target]:
    """Look a Python app's entry point up in each arm. Other kinds of app have none."""
    reference = context.source.app.python_entry_point
    return targets(context, reference) if reference else {}


def adapters(context: CheckContext) -> dict[str, Target]:
    """Look a Python app's adapter up in each arm, if it has one."""
    adapter = context.source.app.kind == "python" and context.plan.prompts.adapter
    return targets(context, adapter, is_helper=True) if adapter else {}


def first_fault(
    arms: dict[str, Subject], examine: Callable[[Subject], T | None]
) -> Iterator[tuple[T, str]]:
    """Yield at most one fault, the candidate's if it has one, with words for where it is.

    The words are like ` in the baseline`, and empty if every arm has a fault.
    """
    faults = {arm: fault for arm, target in arms.items() if (fault := examine(target))}
    if faults:
        fault = faults.get("candidate") or next(iter(faults.values()))
        yield fault, "" if len(faults) == len(arms) else f" in {arm_names(faults)}"


def arm_names(arms: Iterable[str]) -> str:
    """Name arms for a message. A variant shares the candidate's faults, so it is left out then."""
    names = list(arms)
    if main := [f"the {name}" for name in names if name in ("baseline", "candidate")]:
        return " and ".join(main)
    return f"the variant{'s' * (len(names) > 1)} {listed(names)}"


def _module_names(code: Codebase) -> list[str]:
    prefixes = ["" if root == "." else f"{root}/" for root in code.roots]
    return sorted(
        path.removeprefix(prefix).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for prefix in prefixes
        for path in code.tree.files
        if path.endswith(".py") and path.startswith(prefix)
    )
