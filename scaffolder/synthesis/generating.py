"""Carrying out a recipe: ask for each kind of case, and ask again for what had to be dropped."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from scaffolder.cases.case import Case, Record
from scaffolder.errors import ScaffoldError
from scaffolder.model_calls import Prompt, Reply, Writer
from scaffolder.phrases import quoted
from scaffolder.synthesis import prompts
from scaffolder.synthesis.design import Design, Kind, design
from scaffolder.synthesis.recipe import Recipe
from scaffolder.synthesis.saving import CaseMaker
from scaffolder.synthesis.screening import SEALED, UNUSABLE, Screen

ROUNDS = 6

_BATCH = 5
"""Cases in one reply. A model varies those that it writes together, and tires of a long list."""
_FRUITLESS_ROUNDS = 2


@dataclass(frozen=True)
class Written:
    design: Design
    cases: list[Case]
    dropped: Counter[str]

    @property
    def short(self) -> int:
        return self.design.missing.total() - len(self.cases)


@dataclass(frozen=True)
class Forecast:
    design: Design
    prompts: list[Prompt]
    """The first round's, which is all there is if no case is dropped."""
    to_pay: int


def forecast(recipe: Recipe, writer: Writer) -> Forecast:
    """Work out the first round with no call. Values that the model has yet to choose stand in."""
    choosing = [prompts.values_prompt(recipe, name) for name in _left_to_the_model(recipe)]
    if to_pay := writer.unanswered(choosing):
        stand_ins = [f"(value {n + 1})" for n in range(prompts.VALUES_EACH)]
        varies = {name: values or stand_ins for name, values in recipe.varies.items()}
    else:
        varies = _chosen_values(recipe, writer)
    planned = design(recipe, varies)
    asked = [prompt for _, prompt in _Rounds(recipe, planned).requests(1)]
    return Forecast(planned, [*choosing, *asked], to_pay + writer.unanswered(asked))


def generate(recipe: Recipe, writer: Writer) -> Written:
    """Write the cases that the plan lacks. Nothing is saved here."""
    planned = design(recipe, _chosen_values(recipe, writer))
    rounds, fruitless = _Rounds(recipe, planned), 0
    for number in range(1, ROUNDS + 1):
        if fruitless == _FRUITLESS_ROUNDS or not (asked := list(rounds.requests(number))):
            break
        replies = writer.ask([prompt for _, prompt in asked])
        if all(reply.error for reply in replies) and not rounds.kept:
            raise _failure(writer, replies)
        fruitless += not rounds.take([kind for kind, _ in asked], replies)
    if planned.missing and not rounds.kept:
        raise _failure(writer, replies, rounds.screen.dropped)
    return Written(planned, rounds.kept, +rounds.screen.dropped)


class _Rounds:
    """What has been written so far, and what is still missing."""

    def __init__(self, recipe: Recipe, planned: Design) -> None:
        self._recipe, self._missing = recipe, planned.missing.copy()
        self._maker, self._batch = CaseMaker(recipe), _BATCH
        self._maker.refuse_sealed(list(self._missing))
        self.screen = Screen(recipe.prompts, [*recipe.cases, *recipe.rejected])
        self.kept: list[Case] = []
        self._inputs_of: defaultdict[Kind, list[Record]] = defaultdict(list)

    def requests(self, round: int) -> Iterator[tuple[Kind, Prompt]]:
        earlier = [case for case in self._recipe.generated if case.split != "holdout"]
        for kind, missing in (+self._missing).items():
            written = [case.inputs for case in earlier if _is_of(case, kind)]
            written += self._inputs_of[kind]
            for n, start in enumerate(range(0, missing, self._batch), 1):
                # With the count in the mark, a case that was deleted is not simply replayed.
                mark, count = f"{len(earlier)}.{round}.{n}", min(self._batch, missing - start)
                yield kind, prompts.cases_prompt(self._recipe, kind, count, written, mark)

    def take(self, kinds: Sequence[Kind], replies: Sequence[Reply]) -> int:
        """Keep what is usable and new in the replies, and say how many cases that is."""
        if any(reply.is_cut for reply in replies):
            self._batch = max(self._batch // 2, 1)
        offered, before = list(self._offered(kinds, replies)), len(self.kept)
        kind_of = {id(case): kind for kind, case in offered}
        for case in self.screen.new_among([case for _, case in offered]):
            if self._missing[kind := kind_of[id(case)]]:
                self._missing[kind] -= 1
                self._inputs_of[kind].append(case.inputs)
                self.screen.keep(case)
                self.kept.append(case)
        return len(self.kept) - before

    def _offered(
        self, kinds: Sequence[Kind], replies: Sequence[Reply]
    ) -> Iterator[tuple[Kind, Case]]:
        for kind, reply in zip(kinds, replies, strict=True):
            for written in prompts.read_list(reply.text, "cases")[: 2 * _BATCH]:
                if (values := prompts.read_case(self._recipe, kind, written)) is None:
                    self.screen.dropped[UNUSABLE] += 1
                elif (case := self._maker.case(values, kind.is_control)).split == "holdout":
                    self.screen.dropped[SEALED] += 1
                else:
                    yield kind, case


def _is_of(case: Case, kind: Kind) -> bool:
    return case.control == kind.is_control and all(
        case.get(name) == value for name, value in kind.values.items()
    )


def _left_to_the_model(recipe: Recipe) -> list[str]:
    return [name for name, values in recipe.varies.items() if not values]


def _chosen_values(recipe: Recipe, writer: Writer) -> dict[str, list[Any]]:
    """Have the model choose values for whatever varies without a list."""
    names, varies = _left_to_the_model(recipe), dict(recipe.varies)
    replies = writer.ask([prompts.values_prompt(recipe, name) for name in names])
    for name, reply in zip(names, replies, strict=True):
        chosen: dict[str, Any] = {}
        for value in prompts.read_list(reply.text, "values"):
            with suppress(ValueError):
                chosen.setdefault(str(value).casefold(), recipe.fields[name].typed(value))
        varies[name] = [value for value in chosen.values() if value != ""][: prompts.VALUES_EACH]
        if not varies[name] and (reply.error or reply.is_cut):
            raise _failure(writer, [reply])
        if not varies[name]:
            raise ScaffoldError(
                f"the model gave no values for `{name}`, but said {quoted(reply.text)}",
                help=f"list them yourself, as in `varies: {{{name}: [one, another]}}`",
            )
    return varies


def _failure(
    writer: Writer, replies: Sequence[Reply], dropped: Counter[str] | None = None
) -> ScaffoldError:
    """Say why nothing could be written."""
    settings, reply = writer.settings, replies[0]
    if reply.error:
        said, help = f"failed: {reply.error}", f"check `{settings}` and --timeout"
    elif reply.is_cut:
        said, help = "was cut off", f"raise `max_tokens` in `{settings}.options`"
    elif dropped and dropped.total():
        said = f"wrote only cases that were {dropped.most_common(1)[0][0]}"
        help = f"say more in `{settings}.prompt`, or lower `count`, or name a stronger model"
    else:
        said = f"replied with no case: {quoted(reply.text)}"
        help = f"name a stronger model in `{settings}.model`"
    return ScaffoldError(f"the model that writes the cases {said}", help=help)
