"""Reading Python's import statements, and following them from module to module."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.util import resolve_name


@dataclass(frozen=True)
class Import:
    """One name that an import statement binds.

    in the package `shop`          name    module      attribute   target
    import shop.text               shop    shop.text   None        shop
    import shop.text as words      words   shop.text   None        shop.text
    from .text import tidy as t    t       shop.text   tidy        shop.text.tidy
    """

    name: str
    module: str
    attribute: str | None
    target: str

    def expand(self, dotted: str) -> str | None:
        """Give the full name behind `dotted`, if this import may bind its first part."""
        if self.name == "*":
            return f"{self.module}.{dotted}"
        first, dot, rest = dotted.partition(".")
        return self.target + dot + rest if first == self.name else None


def imports_of(statement: ast.AST, package: str) -> Iterator[Import]:
    """Yield what one statement imports. Relative imports start at `package`.

    One that climbs out of the package gives nothing, since Python would refuse it.
    """
    if isinstance(statement, ast.Import):
        for alias in statement.names:
            target = alias.name if alias.asname else alias.name.partition(".")[0]
            yield Import(alias.asname or target, alias.name, None, target)
    elif isinstance(statement, ast.ImportFrom):
        try:
            module = resolve_name("." * statement.level + (statement.module or ""), package)
        except ImportError:
            return
        for alias in statement.names:
            yield Import(alias.asname or alias.name, module, alias.name, f"{module}.{alias.name}")


def imports_under(node: ast.AST, package: str) -> Iterator[Import]:
    """Yield every import at any depth of a module or a statement, inside functions too."""
    for each in ast.walk(node):
        yield from imports_of(each, package)


def follow_imports(
    start: Iterable[str], imports_in: Callable[[str], Iterable[Import]]
) -> Iterator[str]:
    """Yield each dotted name that importing `start` may load, once and nearest first.

    `imports_in` gives the imports of the module with that name. A name may turn out to be a
    library's, or a function's. It then gives none, and the search stops there.
    """
    names = list(dict.fromkeys(start))
    seen = {"", *names}
    for name in names:
        yield name
        # Python imports a module's package first.
        found = [name.rpartition(".")[0]]
        for each in imports_in(name):
            found += [each.target, each.module] if each.attribute else [each.module]
        names += [each for each in dict.fromkeys(found) if each not in seen]
        seen.update(found)
