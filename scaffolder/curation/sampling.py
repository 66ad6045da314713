"""Drawing a first set of cases from records of real use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scaffolder.cases.case import Case, Record, column, field_names, fold
from scaffolder.cases.fixtures import escape_fixtures, unescape_fixtures
from scaffolder.cases.formats.reading import read_records
from scaffolder.cases.formats.records import Records
from scaffolder.cases.loader import SPLITS, cases_from
from scaffolder.cases.named_fields import known_fields
from scaffolder.cases.problems import Problems, raise_first
from scaffolder.curation.grouping import shuffle_key, stratum, wording
from scaffolder.errors import Location, ScaffoldError, suggest
from scaffolder.experiment import Cases, Split

SIDES: tuple[Split, ...] = ("dev", "holdout")

_EACH_CATEGORY, _EACH_SIDE = 8, 50


@dataclass(frozen=True)
class TraceSample:
    rows: list[Record]
    split_field: str
    to_fill: list[str]
    """The empty columns for a label and its reason."""
    counts: dict[str, Counter[Split]]
    """By category."""
    uncategorised: int
    spec: Cases
    """It has the category and the family that were used."""
    each: int


def sample_traces(
    path: Path,
    *,
    inputs: Sequence[str],
    category: str | None,
    family: str | None,
    each: int | None,
    seed: int,
) -> TraceSample:
    """Draw `each` traces of every category for each side, with no input or family on both.

    Unless others are named, the category is `category` and an imported trace's family is its
    session. With no category, the sample is a random one of all the traces.
    """
    named = {field: field for field in inputs}
    spec = Cases(files=[path.name], inputs=named, category=category or "category", resample=family)
    traces = read_traces(path, spec, filter(None, [*inputs, category, family]))
    total = len(traces.rows)
    has_one = [traces.as_typed(x).strip() != "" for x in column(traces.rows, spec.category or "")]
    if any(has_one):
        category = spec.category
        traces.keep(has_one)
    elif category:
        help = "fill it in, or leave out --category to draw from all the traces"
        raise ScaffoldError(f"no trace has a `{category}`", help=help)
    family = family or ("session" if _was_imported(traces) else None)
    spec = replace(spec, category=category, resample=family)
    each = each or (_EACH_CATEGORY if category else _EACH_SIDE)
    pools = defaultdict(list)
    for case in sorted(as_cases(traces, spec), key=lambda case: shuffle_key(seed, case.id)):
        pools[stratum(case, category)[0]].append(case)
    drawn = _draw(pools, each)
    counts = {name: Counter(case.split for case in drawn[name]) for name in sorted(pools)}
    cases = [c for side in SIDES for name in counts for c in drawn[name] if c.split == side]
    return TraceSample(*_rows(cases, spec), counts, total - len(traces.rows), spec, each)


def read_traces(path: Path, spec: Cases, needed: Iterable[str]) -> Records:
    records = read_records(path, known_fields(spec))
    if not records.rows:
        raise ScaffoldError(f"{path} holds no traces", help="give it a row or a record for each")
    fields = list(field_names(records.rows))
    if missing := [field for field in needed if field not in fields]:
        raise ScaffoldError(
            f"the traces have no field {', '.join(f'`{field}`' for field in missing)}",
            help=suggest(missing[0], fields, "fields"),
            at=Location(path, records.header_line),
        )
    if _was_imported(records):
        # That is a case file already, so its `@` has been escaped once.
        records.rows = [unescape_fixtures(row) for row in records.rows]
    return records


def _was_imported(traces: Records) -> bool:
    return all(row.keys() >= {"logged_output", "session"} for row in traces.rows)


def as_cases(traces: Records, spec: Cases) -> list[Case]:
    found = cases_from([traces], spec, None, Problems())
    raise_first(found.problems + found.deferred)
    return found.cases


def side_field(cases: Sequence[Case]) -> str | None:
    """Find the column in which a sample was divided, whether or not the plan names it."""
    for name in ("case_split", "split"):
        values = {str(case.get(name) or "") for case in cases} - {""}
        if "holdout" in values and values <= set(SPLITS):
            return name
    return None


def _draw(pools: dict[str, list[Case]], each: int) -> dict[str, list[Case]]:
    sides: dict[str, Split] = {}
    seen = set()
    drawn: dict[str, list[Case]] = {name: [] for name in pools}
    # Rare categories choose first, while the families that they need are still free.
    for name in sorted(pools, key=lambda name: (len(pools[name]), name)):
        taken = Counter[Split]()
        for case in pools[name]:
            side = sides.get(case.unit) or min(SIDES, key=taken.__getitem__)
            if taken[side] < each and (text := wording(case)) not in seen:
                seen.add(text)
                sides[case.unit] = case.split = side
                taken[side] += 1
                drawn[name].append(case)
    return drawn


def _rows(cases: list[Case], spec: Cases) -> tuple[list[Record], str, list[str]]:
    """Add the sample's columns to its records, under names that the traces do not use."""
    taken = {fold(name) for case in cases for name in case.fields}

    def unused(name: str) -> str:
        return unused(f"case_{name}") if fold(name) in taken else name

    split, *to_fill = map(unused, ("split", "label", "reason"))
    added: Record = {} if "synthetic" in taken else {"synthetic": False}
    added |= dict.fromkeys(to_fill, "")
    rows = [escape_fixtures(case.fields, spec) | {split: case.split} | added for case in cases]
    return rows, split, to_fill
