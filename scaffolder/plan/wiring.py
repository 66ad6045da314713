"""From a plan to the experiment that it describes. `check`, `generate` and tests share this."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from scaffolder.doubts import DOUBT_NAMES
from scaffolder.experiment import (
    App,
    Arm,
    Cases,
    Chat,
    Command,
    Conversation,
    Credentials,
    Edit,
    Experiment,
    Flag,
    Judge,
    Replacement,
    Search,
    Service,
    Splits,
)
from scaffolder.measures import (
    Always,
    Column,
    Compared,
    Computed,
    HumanLabels,
    Judged,
    Mean,
    Measure,
    MustPass,
    NoGuardrail,
    Number,
    NumberValue,
    Pooled,
    Quantile,
    Scored,
)
from scaffolder.plan.expressions import Expression, ExpressionError, parse, syntax_tree
from scaffolder.plan.formulas import parse_flag, parse_value, sum_expression
from scaffolder.plan.inference import TYPES, in_dependency_order
from scaffolder.plan.measure_section import ColumnSpec, GuardrailSpec, NoGuardrailSpec, NumberSpec
from scaffolder.plan.models_section import JudgeSpec, UserSpec
from scaffolder.plan.prompts_section import CommandSpec, Variant
from scaffolder.plan.schema import Plan
from scaffolder.plan.values import UnreadableError
from scaffolder.row_functions import RowFunction

Link = Callable[[str, Expression], RowFunction]
"""Turns an expression into a function. The text suggests a name for it."""


def compiled(_name: str, expression: Expression) -> RowFunction:
    return expression.function


def wire(plan: Plan, folder: Path, link: Link = compiled) -> Experiment:
    """Build the experiment for a plan that `check` has passed."""
    search, credentials = plan.prompts.optimize, plan.credentials
    ignored = plan.readable("ignore", {})
    return Experiment(
        name=plan.name,
        folder=folder,
        decision=plan.goal.decision,
        app=wire_app(plan),
        arms=wire_arms(plan),
        cases=wire_cases(plan, link),
        columns=_columns(plan, link),
        measure=_measure(plan, link),
        repeats=plan.measure.repeats,
        judge=_model(plan.models.judge),
        user=_model(plan.models.user),
        credentials=Credentials(
            env=credentials.env,
            env_file=credentials.env_file,
            expect=link("expected", parse(credentials.expect)) if credentials.expect else None,
            access=" ".join(filter(None, (credentials.store, credentials.access))) or None,
        ),
        optimize=Search(**search.values()) if search else None,
        known_gaps=[gap.gap for gap in plan.known_gaps],
        waived={name: reason for name, reason in ignored.items() if name in DOUBT_NAMES},
    )


def wire_app(plan: Plan) -> App:
    prompts, model, conversation = plan.prompts, "", None
    command = prompts.command
    # The repository can be checked even if the model, the files or the adapter cannot.
    with suppress(UnreadableError):
        model = plan.models.under_test.id
    with suppress(UnreadableError):
        conversation = wire_conversation(plan)
    return App(
        entry_point=prompts.entry_point,
        command=Command(**command.values()) if isinstance(command, CommandSpec) else command,
        service=Service(**prompts.service.values()) if prompts.service else None,
        chat=Chat(**prompts.chat.values()) if prompts.chat else None,
        conversation=conversation,
        build=prompts.build,
        model=model,
        files=prompts.readable("files", []),
        repo=prompts.repo or ".",
        adapter=prompts.readable("adapter"),
        setup=prompts.readable("setup"),
        python=prompts.python,
        environment=prompts.environment,
        import_roots=prompts.import_roots,
        paths=prompts.paths,
        env=prompts.env,
        tools=prompts.readable("tools", {}),
        volatile=prompts.readable("volatile", []),
        timeout=prompts.readable("timeout"),
        concurrency=prompts.readable("concurrency"),
    )


def wire_conversation(plan: Plan) -> Conversation | None:
    spec = plan.prompts.conversation
    return Conversation(**spec.values()) if spec else None


def app_inputs(plan: Plan) -> dict[str, str]:
    """Map each parameter that the app gets to its field. A conversation's messages have none."""
    talk = _readable_conversation(plan)
    return {**({talk.input: ""} if talk else {}), **plan.data.inputs}


def _readable_conversation(plan: Plan) -> Conversation | None:
    """Return the conversation. With `prompts` invalid as a whole, the cases are read without it."""
    return wire_conversation(plan) if plan.readable("prompts") else None


def wire_arms(plan: Plan) -> list[Arm]:
    prompts, old_model = plan.prompts, None
    with suppress(UnreadableError):
        old_model = plan.models.under_test.baseline
    arms = [
        Arm("baseline", ref=prompts.baseline, model=old_model),
        Arm("candidate", ref=prompts.candidate),
    ]
    for name, each in prompts.readable("variants", {}).items():
        # The other arms can be checked even if this one cannot.
        with suppress(UnreadableError):
            change = _change(each)
            arms.append(
                Arm(name, ref=prompts.candidate, change=change, model=each.model, env=each.env)
            )
    return arms


def wire_cases(plan: Plan, link: Link = compiled) -> Cases:
    data, resample, generated = plan.data, None, False
    with suppress(UnreadableError):
        resample = plan.measure.resample
    with suppress(UnreadableError):
        generated = data.source.sampled is None

    def flag(name: str, text: str | None) -> Flag | None:
        parsed = parse_flag(text) if text else None
        return link(f"is_{name}", parsed) if isinstance(parsed, Expression) else parsed

    talk = _readable_conversation(plan)
    inputs = {**({talk.field: talk.field} if talk else {}), **data.inputs}
    return Cases(
        files=data.cases,
        inputs=inputs,
        goal=talk.field if talk else None,
        id=data.id,
        encoding=data.encoding,
        reads=[f for f in [*_fields_read(plan), *_marks(plan)] if f not in inputs.values()],
        labels=data.labels,
        types=data.types,
        control=flag("control", data.control),
        synthetic=flag("synthetic", data.synthetic),
        generated=generated,
        withheld=flag("withheld", data.withheld),
        category=data.category,
        slices=data.slices,
        fixtures=data.fixtures,
        reviews=data.reviews,
        splits=Splits(**data.splits.values()) if data.splits else None,
        resample=resample,
    )


def _fields_read(plan: Plan) -> list[str]:
    """List the case's fields that the valid columns, numbers and flags read."""
    texts, seen = [plan.data.control, plan.data.synthetic, plan.data.withheld], []
    with suppress(UnreadableError):
        for number in plan.measure.numbers().values():
            texts += [number.readable("value"), number.readable("where")]
        for column in plan.measure.columns.values():
            texts.append(column.readable("expr"))
            seen += column.readable("sees", [])
        if must_pass := plan.measure.must_pass:
            texts.append(must_pass.value)
    return list(dict.fromkeys([*seen, *_fields_in(texts)]))


def _marks(plan: Plan) -> list[str]:
    """List the fields that are read only to pin cases."""
    with suppress(UnreadableError):
        if must_pass := plan.measure.must_pass:
            return [f for f in _fields_in([must_pass.where]) if f not in _fields_read(plan)]
    return []


def _fields_in(texts: Iterable[str | None]) -> list[str]:
    fields: list[str] = []
    for text in filter(None, texts):
        with suppress(ExpressionError):
            fields += Expression(text, syntax_tree(text)).fields("case")
    return list(dict.fromkeys(fields))


def _model(spec: JudgeSpec | UserSpec | None) -> Judge | None:
    if not spec:
        return None
    return Judge(
        spec.id, options=spec.options, base_url_env=spec.base_url_env, key_env=spec.key_env
    )


def _change(variant: Variant) -> Edit | Replacement | None:
    if variant.file is None:
        return None
    if variant.source is not None:
        return Replacement(variant.file, source=variant.source)
    return Edit(variant.file, old=variant.old or "", new=variant.new or "")


def wire_judged(name: str, column: ColumnSpec) -> Judged:
    human = HumanLabels(**column.human.values()) if column.human else None
    kind = Compared if column.compare else Judged
    return kind(name, column.question or "", sees=column.sees, human=human)


def _columns(plan: Plan, link: Link) -> list[Column]:
    """List the plan's columns, then one for each field of a mapping that a number sums."""
    columns = plan.measure.columns
    summed: dict[str, Expression] = {}
    for number in plan.measure.numbers().values():
        summed |= parse_value(number.value).summed_fields
    return [
        *(_column(name, columns[name], link) for name in in_dependency_order(columns)),
        *(Computed(name, link(name, expression)) for name, expression in summed.items()),
    ]


def _column(name: str, column: ColumnSpec, link: Link) -> Column:
    if column.function:
        return Scored(name, column.function, TYPES[column.type])
    if column.question:
        return wire_judged(name, column)
    return Computed(name, link(name, parse(column.expr or "")), TYPES.get(column.type))


def _measure(plan: Plan, link: Link) -> Measure:
    measure, guardrail = plan.measure, plan.measure.guardrail
    return Measure(
        coverage=wire_number("coverage", measure.coverage, link) if measure.coverage else None,
        metric=wire_number("metric", measure.metric, link),
        guardrail=NoGuardrail(guardrail.none)
        if isinstance(guardrail, NoGuardrailSpec)
        else wire_number("guardrail", guardrail, link),
        also=[wire_number(f"also_{n}", each, link) for n, each in enumerate(measure.also, 1)],
        must_pass=wire_must_pass(plan, link),
        act_at=float(measure.act_at),
        min_effect=float(measure.min_effect),
        baseline_score=_float(measure.baseline_score),
        aim=measure.aim,
        on_error=measure.on_error,
        headline=plan.data.headline,
        diagnostic=plan.data.diagnostic,
        stop_early=measure.stop_early,
    )


def wire_must_pass(plan: Plan, link: Link = compiled) -> MustPass | None:
    if not (spec := plan.measure.must_pass):
        return None
    return MustPass(
        _linked(link, "must_pass", parse(spec.value)),
        where=_linked(link, "is_pinned", parse(spec.where)) if spec.where else None,
        marks=_marks(plan),
    )


def _linked(link: Link, name: str, expression: Expression) -> str | RowFunction:
    is_column = expression.columns == [expression.python]
    return expression.python if is_column else link(name, expression)


def wire_number(role: str, number: NumberSpec, link: Link = compiled) -> Number:
    linked = partial(_linked, link)
    formula, name = parse_value(number.value), f"{role}_value"
    value: NumberValue
    if formula.kind == "pooled":
        value = Pooled(link(name, sum_expression(formula)))
    elif formula.kind == "mean":
        value = Mean(linked(name, formula.expression))
    elif formula.kind == "quantile":
        value = Quantile(linked(name, formula.expression), formula.share)
    elif formula.always:
        value = Always(linked(name, formula.expression))
    else:
        value = linked(name, formula.expression)
    return Number(
        number.name,
        value,
        where=linked(f"{role}_rows", parse(number.where)) if number.where else None,
        at_most=_float(number.at_most),
        at_least=_float(number.at_least),
        higher_is_better=number.higher_is_better,
        blocks=number.blocks if isinstance(number, GuardrailSpec) else None,
    )


def _float(amount: float | None) -> float | None:
    return None if amount is None else float(amount)
