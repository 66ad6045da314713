"""A first plan before it is written: what the clues in the app and the cases add up to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from scaffolder.apps.command_line import PLACEHOLDER
from scaffolder.cases.assertions import holds_assertions
from scaffolder.generate.starter import clues
from scaffolder.generate.starter.call_clues import GuessedCall
from scaffolder.generate.starter.case_clues import CaseFile, is_message
from scaffolder.generate.starter.entry_signature import EntrySignature, Parameter
from scaffolder.plan.expressions import METHODS
from scaffolder.plan.values import is_identifier

_MOST_NAMED = 12


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """How the app is called, if not through an entry point. `prompt` is a file, for a `chat`."""

    command: str | None = None
    stdin: str | None = None
    service: str | None = None
    post: str | None = None
    prompt: str | None = None
    build: str | None = None

    @property
    def arguments(self) -> list[str]:
        """Return the inputs that the command has placeholders for."""
        return list(dict.fromkeys(PLACEHOLDER.findall(self.command or "")))


@dataclass
class Draft:
    """What could be read from the app and the cases for a first plan."""

    name: str
    entry_point: str | None
    way: Invocation = field(default_factory=Invocation)
    possible_build: str | None = None
    user: str | None = None
    """A chat's `user`: an input, or the prompt's own file if it holds the whole message."""
    call: EntrySignature = field(default_factory=EntrySignature)
    guess: GuessedCall = field(default_factory=GuessedCall)
    baseline: str | None = None
    """The default branch, if the working tree differs from it and so has a change to compare."""
    changed: list[str] = field(default_factory=list)
    is_upgrade: bool = False
    """Nothing has changed but the libraries that the app asks for."""
    files: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    variables: clues.Variables = field(default_factory=lambda: clues.Variables([], []))
    env_file: str | None = None
    cases: str | None = None
    table: CaseFile | None = None
    text: str = ""
    """The app's code and prompts, in which the classes that it chooses from may be named."""

    @property
    def inputs(self) -> dict[str, str | None]:
        """Match a field to each parameter. An optional one without a match is left out."""
        found = self._inputs_by_name
        if self.table and (guessed := self.guessed_input):
            found[guessed] = self.table.message(found.values())
        return found

    @property
    def guessed_input(self) -> str | None:
        """Return the only parameter that no field is named after, if it can be the message."""
        found = self._inputs_by_name
        unmatched = [each for each in self.call.parameters if found.get(each.name, "") is None]
        if len(unmatched) != 1 or unmatched[0].kind not in (None, "text") or self.way.prompt:
            return None
        return unmatched[0].name if len(found) == 1 or is_message(unmatched[0].name) else None

    @property
    def _inputs_by_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for each in self.call.parameters:
            match = self.table.find(each.name) if self.table else None
            if self.table and match and (each.is_required or match != self.table.answer):
                found[each.name] = match
            elif each.is_required and not (each.is_object or each.is_setting):
                found[each.name] = None if self.table else each.name
        return found

    @property
    def arguments(self) -> list[Parameter]:
        """Return what an adapter passes to the entry point."""
        inputs = self.inputs
        return [each for each in self.call.parameters if each.is_required or each.name in inputs]

    @property
    def supplied(self) -> list[str]:
        """Return what the author has to make in the adapter."""
        inputs = self.inputs
        objects = [each for each in self.arguments if each.is_object or each.name not in inputs]
        return list(dict.fromkeys(each.name for each in self.call.constructor + objects))

    @property
    def needs_adapter(self) -> bool:
        by_position = any(each.is_positional for each in self.arguments)
        return bool(self.call.method or self.supplied or by_position or self.guess.glue)

    @property
    def labels(self) -> dict[str | None, str]:
        """Return the cases' field for each field of the output. None stands for a plain output."""
        if self.table is None:
            return {}
        taken = (self.table.id, *self.inputs.values())
        found: dict[str | None, str | None] = {
            name: self.table.label_for(name) for name in self.call.outputs or ()
        }
        found = found or {None: self.table.label(taken, self.text)}
        return {name: label for name, label in found.items() if label and label not in taken}

    @property
    def correct(self) -> str | None:
        """Return the test of a right answer, if there is just one thing to compare."""
        table, talk = self.table, self.inputs.get(self.user or "")
        if table and talk and not self.labels and table.ends_with_answers(talk):
            return f"output == {self._last_message(talk)}"
        if table is None or len(self.labels) != 1:
            return None
        [(name, label)] = self.labels.items()
        if holds_assertions(label):
            kinds, columns = table.assertions(), sum(map(holds_assertions, table.fields))
            is_one = len(kinds) == columns == 1
            return kinds[0].as_expression(_access("case", label)) if is_one else None
        return f"{_access(self.guess.answer, name)} == {_access('case', label)}"

    def _last_message(self, talk: str) -> str:
        messages = _access("case", talk)
        is_text = self.table and self.table.holds_only_text
        return f"{f'json({messages})' if is_text else messages}[-1].content"

    @property
    def question(self) -> str:
        """Ask what `correct` could not guess."""
        if self.table and (kinds := [each.kind for each in self.table.assertions() if each.kind]):
            return (
                f"what makes an output right? promptfoo's assertions are not run ({some(kinds)})."
                " Write a test such as case.answer in output."
            )
        return "what makes an output right? Write a test such as output == case.answer."

    @property
    def must_pass(self) -> str | None:
        """Return the test of the cases that a review has pinned, if it has pinned any."""
        table = self.table
        if not table or table.holds_only_text or not (name := table.find("must_pass")):
            return None
        is_flag = all(isinstance(value, bool) for value in table.values(name))
        return f"case.get({name!r}) == true" if is_flag and any(table.values(name)) else None

    @property
    def types(self) -> dict[str, str]:
        if self.table and not self.table.holds_only_text:
            return {}
        inputs, outputs = self.inputs, self.call.outputs or {}
        kinds = {inputs.get(each.name): each.kind for each in self.call.parameters}
        kinds |= {label: outputs[name] for name, label in self.labels.items() if name}
        return {name: kind for name, kind in kinds.items() if name and kind and kind != "text"}


def _access(root: str, dotted: str | None) -> str:
    """Write a field's access as `case.route`, or `case['Expected route']`."""
    return root + "".join(map(_step, dotted.split("."))) if dotted else root


def _step(key: str) -> str:
    is_plain = is_identifier(key) and not key.startswith("_") and key not in METHODS
    return f".{key}" if is_plain else f"[{key!r}]"


def some(names: Iterable[str]) -> str:
    """List the first few names, made safe for a comment or a question."""
    shown = [re.sub(r"[^\w ./:@-]", "?", name[:60]) for name in names]
    return ", ".join(shown[:_MOST_NAMED]) + (" and more" if shown[_MOST_NAMED:] else "")
