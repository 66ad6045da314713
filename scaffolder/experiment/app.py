"""The app under test and the versions of it that are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field


@dataclass(frozen=True, kw_only=True)
class App:
    """How to call the app. `repo` starts at the eval's folder; other paths at the app's root."""

    entry_point: str
    model: str
    files: Sequence[str] = ()
    repo: str = "."
    adapter: str | None = None
    python: str | None = None
    import_roots: Sequence[str] = ()
    paths: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Edit:
    """Swap the one occurrence of `old` in one of the app's files."""

    file: str
    _: KW_ONLY
    old: str
    new: str


@dataclass(frozen=True)
class Replacement:
    """Swap one of the app's files for `source`, which starts at the eval's folder."""

    file: str
    _: KW_ONLY
    source: str


@dataclass(frozen=True)
class Arm:
    """One version of the app: a git ref, or the working tree when `ref` is None."""

    name: str
    _: KW_ONLY
    ref: str | None = None
    change: Edit | Replacement | None = None
    model: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
