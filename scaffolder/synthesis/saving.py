"""Making whole cases of what the model wrote, and adding them to the plan's first case file."""

from collections.abc import Sequence

from scaffolder.cases.case import Case, Record, flatten, put_field
from scaffolder.cases.fixtures import escape_fixtures
from scaffolder.cases.formats.appending import with_records
from scaffolder.cases.loader import SPLITS, load_cases
from scaffolder.cases.reviews import LABELLED_BY
from scaffolder.curation.grouping import GENERATED_BY
from scaffolder.curation.splitting import read_spec
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Split, Splits
from scaffolder.files import writing
from scaffolder.plan.editing import edit_plan
from scaffolder.store.cache import digest
from scaffolder.synthesis.design import Kind
from scaffolder.synthesis.recipe import SETTINGS, Recipe


class CaseMaker:
    """Fills in what a plan needs beside the model's fields: the id, family, split and marks."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._spec = recipe, recipe.spec
        self._splits = splits = recipe.spec.splits or Splits()
        self._sides: dict[str, Split] = {c.family: c.split for c in recipe.cases if c.family}
        self._sides |= {name: split for split in SPLITS for name in getattr(splits, split)}

    def case(self, values: Record, is_control: bool) -> Case:
        """Make a case. It is in dev, unless its family is in another split already."""
        spec, splits = self._spec, self._splits
        inputs = {parameter: values.get(field) for parameter, field in spec.inputs.items()}
        name = f"g{digest(inputs)[:10]}"
        row = {**({spec.id: name} if spec.id else {}), **values}
        for field in filter(None, (splits.by, None if spec.resample == "case" else spec.resample)):
            row.setdefault(field, name)
        for field in self._recipe.fields:
            row.setdefault(field, None)
        family = str(row[splits.by]) if splits.by else None
        split = self._sides.get(family or "", "dev")
        row |= {splits.field: split} if splits.field else {}
        row |= {spec.control: is_control} if isinstance(spec.control, str) else {}
        row[spec.synthetic if isinstance(spec.synthetic, str) else "synthetic"] = True
        row |= {GENERATED_BY: self._recipe.given.model, LABELLED_BY: "model"}
        fields: Record = {}
        for field, value in row.items():
            put_field(fields, field, value)
        return Case(
            id=name,
            key=name,
            inputs=inputs,
            fields=fields,
            unit=name,
            split=split,
            family=family,
            control=is_control,
            synthetic=True,
        )

    def refuse_sealed(self, kinds: Sequence[Kind]) -> None:
        """Stop before anything is paid, if the recipe asks for a family of the holdout."""
        by = self._splits.by
        families = (str(kind.values[by]) for kind in kinds if by and by in kind.values)
        if sealed := [name for name in families if self._sides.get(name) == "holdout"]:
            raise ScaffoldError(
                f"`{sealed[0]}` is a family of the holdout, which takes no generated case",
                help=f"under `varies`, list values of `{by}` that are not in the holdout",
                at=self._recipe.document.locate((*SETTINGS, "varies")),
            )


def save_cases(recipe: Recipe, cases: Sequence[Case]) -> bool:
    """Add the cases, and say whether the plan changed too. If they do not load, nothing changes."""
    spec, plan = recipe.spec, recipe.document.path
    fields = list(dict.fromkeys(x for case in cases for x in flatten(case.fields, recipe.fields)))
    rows = [escape_fixtures(case.fields, spec) for case in cases]
    files = {recipe.file: with_records(recipe.file, rows, fields, spec.encoding)}
    if (splits := spec.splits) and not splits.field:
        listed = {*splits.train, *splits.dev}
        new = dict.fromkeys(c.family for c in cases if c.family and c.family not in listed)
        if new:
            files[plan] = edit_plan(plan, {("data", "splits", "dev"): [*splits.dev, *new]}).encode()
    try:
        with writing(plan.parent, {str(path.resolve()): data for path, data in files.items()}):
            _verify(recipe, len(cases))
    except OSError as error:
        message = f"cannot write {recipe.file}: {error.strerror}"
        raise ScaffoldError(message, help="check its permissions, and run this again") from error
    return plan in files


def _verify(recipe: Recipe, added: int) -> None:
    help = "nothing was changed. The answers are kept, so running this again is free"
    try:
        document, spec = read_spec(recipe.document.path)
        loaded = load_cases(spec, document.folder)
    except ScaffoldError as error:
        message = f"the new cases would not load: {error.message}"
        raise ScaffoldError(message, help=f"{error.help}; {help}") from error
    generated = [case for case in loaded if case.get(GENERATED_BY)]
    if not all(case.synthetic for case in generated):
        raise ScaffoldError(
            "`data.synthetic` would take the new cases for real ones",
            help=f'add `or case.get("synthetic")` to it; {help}',
            at=document.locate(("data", "synthetic")),
        )
    if len(loaded) > len(recipe.cases) + added:
        raise ScaffoldError(f"{recipe.file.name} changed while the model wrote", help=help)
