"""The files that a search rewrites: a plain prompt, or a DSPy program's saved state."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from scaffolder.apps.messages import Call
from scaffolder.errors import ScaffoldError
from scaffolder.phrases import listed
from scaffolder.run.arms import PreparedArm, prepare_arms
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.worker.__main__ import PACKAGE

_PLACEHOLDER = re.compile(
    r"""\{\{[-~]?\s*[#/>]?\w[^{}\n"':]{0,80}\}\}   # Jinja, Mustache
      | \{%.{1,200}?%\}
      | \$?\{(?:\w[\w.\[\]]*)?(?:![rsa])?(?::[^\s{}"']{1,20})?\}   # str.format, shell
      | \$[A-Za-z_]\w*
      | %(?:\(\w+\))?[sd]\b""",
    re.VERBOSE,
)

SAVE_IT = 'write it with `program.save("….json")`, and have the app load it with `program.load`'

Demos = Mapping[str, Sequence[Mapping[str, Any]]]


class Rewritable(Protocol):
    """A file whose texts a search may rewrite."""

    original: bytes
    texts: dict[str, str]
    """What may be rewritten, by name."""

    def written(self, texts: Mapping[str, str]) -> bytes:
        """Return the file with these texts. With its own, that is the original byte for byte."""

    def why_unfit(self, data: bytes) -> str | None:
        """Say why a version must lose without being run, if it must."""

    def instructions(self, data: bytes) -> str:
        """Return a version's text without its demonstrations."""


def placeholders(text: str) -> list[str]:
    return list(dict.fromkeys(_PLACEHOLDER.findall(text)))


def why_placeholders_lost(old: str, new: str) -> str | None:
    """Name the placeholders that `new` drops. An app could go on without its input, unseen."""
    kept = {"".join(each.split()) for each in placeholders(new)}
    lost = [each for each in placeholders(old) if "".join(each.split()) not in kept]
    return f"it drops {listed(lost)}, which the app fills in" if lost else None


def decoded(path: str, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ScaffoldError(
            f"{path} is not UTF-8 text, so it cannot be rewritten",
            help="name a prompt, or a program saved as JSON, in `prompts.optimize.file`",
        ) from None


class PromptFile:
    """A plain prompt, rewritten as one text. Its line endings and outer space are kept."""

    def __init__(self, path: str, original: bytes) -> None:
        self.original, self._path = original, path
        text = decoded(path, original)
        self._ending = "\r\n" if "\r\n" in text else "\n"
        self._before, self._after = text[: -len(text.lstrip()) or None], text[len(text.rstrip()) :]
        self.texts = {path: self.instructions(original)}

    def written(self, texts: Mapping[str, str]) -> bytes:
        if texts == self.texts:
            return self.original
        text = texts[self._path].strip().replace("\r\n", "\n").replace("\n", self._ending)
        return f"{self._before}{text}{self._after}".encode(errors="replace")

    def why_unfit(self, data: bytes) -> str | None:
        old, new = self.texts[self._path], self.instructions(data)
        if not new:
            return "it is empty"
        if self._path.endswith(".py") and _code(new) != _code(old):
            return "it changes code, and only the text of strings may change"
        return why_placeholders_lost(old, new)

    def instructions(self, data: bytes) -> str:
        return decoded(self._path, data).replace("\r\n", "\n").strip()


def _code(source: str) -> str | None:
    """Dump a module's syntax without its strings, so that a model's change to code is caught."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            node.values = [each for each in node.values if not isinstance(each, ast.Constant)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
    return ast.dump(tree)


@dataclass(frozen=True)
class Predictor:
    inputs: list[str]
    outputs: list[str]


class PredictorCall(NamedTuple):
    """One call of one predictor, inside one call of the app."""

    predictor: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]


class ProgramFile:
    """A saved DSPy program. Only each predictor's instructions and demonstrations change."""

    def __init__(self, path: str, original: bytes, predictors: dict[str, Predictor]) -> None:
        self.original, self.predictors, self._path = original, predictors, path
        states = self._saved(self._state(original))
        for name, saved in states.items():
            fields = len(predictors[name].inputs) + len(predictors[name].outputs)
            # DSPy pairs them by position, and says nothing when the counts differ.
            if len(saved["signature"]["fields"]) != fields:
                raise ScaffoldError(
                    f"{path} was saved for other fields than the predictor `{name}` has now",
                    help=SAVE_IT,
                )
        self.texts = self._texts(original)
        self.demos = {name: saved.get("demos", []) for name, saved in states.items()}

    def written(self, texts: Mapping[str, str], demos: Demos | None = None) -> bytes:
        state = self._state(self.original)
        for name, saved in self._saved(state).items():
            saved["signature"]["instructions"] = texts[name]
            if demos is not None:
                saved["demos"] = [dict(demo) for demo in demos[name]]
        if state == self._state(self.original):
            return self.original
        return (json.dumps(state, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")

    def why_unfit(self, data: bytes) -> str | None:
        return None if all(map(str.strip, self._texts(data).values())) else "it is empty"

    def instructions(self, data: bytes) -> str:
        return "\n\n".join(self._texts(data).values())

    def steps(self, data: bytes, traces: str) -> dict[str, list[PredictorCall]]:
        """Map the digest of the app's inputs to the steps of the last call that had them."""
        texts, calls, last = self._texts(data), dict[str, list[PredictorCall]](), {}
        # A worker that was killed may have left half a line.
        for line in map(json.loads, traces.split("\n")[:-1]):
            last[digest(json.loads(line["given"]))] = steps = calls.setdefault(line["call"], [])
            if name := self._predictor_of(line, texts):
                steps.append(PredictorCall(name, line["inputs"], line["outputs"]))
        return last

    def _predictor_of(self, line: Mapping[str, Any], texts: Mapping[str, str]) -> str | None:
        """Identify a step's predictor by fields and instructions, as the app may run a copy."""
        for name, each in self.predictors.items():
            fits = list(line["outputs"]) == each.outputs and set(line["inputs"]) <= set(each.inputs)
            if fits and line["instructions"].split() == texts[name].split():
                return name
        return None

    def _state(self, data: bytes) -> Any:
        return json.loads(decoded(self._path, data))

    def _saved(self, state: Any) -> dict[str, Any]:
        """Return each predictor's state. A bare predictor is called `self`, and has no key."""
        return {name: state if name == "self" else state[name] for name in self.predictors}

    def _texts(self, data: bytes) -> dict[str, str]:
        saved = self._saved(self._state(data))
        return {name: each["signature"]["instructions"] for name, each in saved.items()}


def read_program(session: Session, arm: PreparedArm, program: str, path: str) -> ProgramFile:
    """Load the file into the program, in the app's interpreter. No model is called."""
    if Path(path).suffix != ".json":
        raise ScaffoldError(f"{path} is not a DSPy program saved as JSON", help=SAVE_IT)
    experiment = session.experiment
    app = replace(
        experiment.app, entry_point=program, adapter=f"{PACKAGE}.dspy_support:describe", setup=None
    )
    asking = replace(experiment, app=app, cases=replace(experiment.cases, inputs={"file": "file"}))
    [describer] = prepare_arms(replace(session, experiment=asking), [arm.arm])
    # Its import is held to `prompts.tools`, like any arm's.
    host = ArmStage(session).host_for(describer.caller, SimpleQueue())
    with describer.caller.start(host) as running:
        running.wait_ready()
        running.submit([Call(0, {"file": path})])
        while not (batch := host.inbox.get()).answers:
            if batch.fault:
                raise batch.fault
    [answer] = batch.answers
    found = json.loads(answer.output or "{}")
    if not found:
        why = answer.failure.message if answer.failure else "it has no predictor"
        raise ScaffoldError(
            f"cannot load {path} into `{program}`: {why}",
            help="`prompts.optimize.program` names a `dspy.Module`, or what makes one without "
            f"arguments. If the file does not fit it, {SAVE_IT}",
        )
    predictors = {name: Predictor(**fields) for name, fields in found.items()}
    return ProgramFile(path, arm.tree.read(path), predictors)
