"""What `scaffold cases generate` does and prints."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from scaffolder.check.diagnostics import shown_path
from scaffolder.cli.progress import Display
from scaffolder.model_calls import Writer
from scaffolder.models.prices import rates
from scaffolder.phrases import counted
from scaffolder.run.drafts import open_draft
from scaffolder.run.options import Listener, Options
from scaffolder.store.database import sole_run
from scaffolder.synthesis.design import Design, count_to_cover
from scaffolder.synthesis.generating import ROUNDS, Forecast, Written, forecast, generate
from scaffolder.synthesis.recipe import SETTINGS, Recipe, find_recipe, read_recipe
from scaffolder.synthesis.saving import save_cases

_BYTES_PER_TOKEN = 4
_TOKENS_PER_CASE = 100


def generate_cases(plan: Path, options: Options, *, dry_run: bool) -> None:
    found = find_recipe(plan)
    with (
        Display() as display,
        open_draft(plan, options, Listener(), []) as (session, _),
        sole_run(session.store, display.waiting),
    ):
        session.listener = display  # The notes on opening are about running the app.
        recipe = read_recipe(session, *found)
        name = "the model that writes the cases"
        with Writer(session, name, recipe.model, ".".join(SETTINGS)) as writer:
            if dry_run:
                print("\n".join(_forecast_lines(recipe, forecast(recipe, writer))))
                return
            written = generate(recipe, writer)
        if not written.cases:
            print(_nothing_to_do(recipe))
            return
        plan_changed = save_cases(recipe, written.cases)
    print("\n".join(_written_lines(recipe, written)))
    if plan_changed:
        print("Their families are listed under `data.splits.dev`.")
    calls, cost = session.budget.calls, session.budget.cost
    price = f" (${cost:,.4f})" if round(cost or 0, 4) else ""
    print(f"Paid for {counted(calls, 'call')}{price}." if calls else "Every answer was replayed.")
    # Once there is a run, `review` with no file shows that run's outputs.
    review = f"scaffold review {shlex.quote(shown_path(recipe.file))}"
    print(f"They are marked synthetic, and are model-labelled until you check them: {review}")


def _nothing_to_do(recipe: Recipe) -> str:
    has = counted(len(recipe.generated), "generated case")
    return f"The plan has {has}, which is all that it asks for. For more, raise `count`."


def _forecast_lines(recipe: Recipe, planned: Forecast) -> Iterator[str]:
    missing = planned.design.missing
    if not missing:
        yield _nothing_to_do(recipe)
        return
    controls = sum(count for kind, count in missing.items() if kind.is_control)
    yield f"Would add {_cases(missing.total(), controls)} to {shown_path(recipe.file)}."
    yield from _coverage(recipe, planned.design)
    price, replayed = "", len(planned.prompts) - planned.to_pay
    if planned.to_pay and (per_thousand := rates(recipe.given.model)):
        read = sum(len(prompt.text.encode()) for prompt in planned.prompts) / _BYTES_PER_TOKEN
        whole = per_thousand[0] * read + per_thousand[1] * _TOKENS_PER_CASE * missing.total()
        price = f", about ${whole / 1000 * planned.to_pay / len(planned.prompts):.2g}"
    yield (
        f"That takes {counted(planned.to_pay, 'call')} to {recipe.given.model}{price}"
        + (f", and replays {replayed:,}." if replayed else ".")
        + f" Dropped cases are asked for again, up to {ROUNDS - 1} times."
    )
    yield f"\nOne of the requests:\n\n{indent(planned.prompts[-1].text, '  ')}"


def _written_lines(recipe: Recipe, written: Written) -> Iterator[str]:
    controls = sum(case.control for case in written.cases)
    yield f"Added {_cases(len(written.cases), controls)} to {shown_path(recipe.file)}."
    if written.short:
        yield f"That is {written.short:,} short of `count`. Run this again to ask for the rest."
    else:
        yield from _coverage(recipe, written.design)
    if dropped := written.dropped.most_common():
        yield f"Dropped: {', '.join(f'{count:,} {why}' for why, count in dropped)}."


def _cases(count: int, controls: int) -> str:
    return counted(count, "case") + (f" ({counted(controls, 'control')})" if controls else "")


def _coverage(recipe: Recipe, design: Design) -> Iterator[str]:
    if design.covered < design.combinations:
        enough = count_to_cover(design.combinations, bool(recipe.spec.control))
        yield (
            f"They cover {design.covered:,} of the {design.combinations:,} combinations of "
            f"`varies`, with the values spread evenly. `count: {enough}` would cover all."
        )
    elif recipe.varies:
        yield f"They cover all {design.combinations:,} combinations of `varies`."
    if not recipe.spec.control:
        yield "None is a control, as the plan has no `data.control`."
