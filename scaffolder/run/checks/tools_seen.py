"""Whether a plan rests on tool calls that no trace of the run could have shown."""

from collections.abc import Iterator
from types import CodeType

from scaffolder.measures import Computed, Judged
from scaffolder.models.steps import read_steps
from scaffolder.row_functions import reads
from scaffolder.run.rounds import reads_trace
from scaffolder.run.session import Session
from scaffolder.store.row_values import TOOL_FIELDS
from scaffolder.store.table import Table
from scaffolder.tools import kind_of

NO_TOOLS_SEEN = (
    "The plan reads `trace.tools`, which is empty on every row because no request offers the "
    "model a tool. Calls that the model writes as text, as in a code agent, are not seen. List "
    "their functions under `prompts.tools`, or return them as part of the output."
)


def reads_tools(session: Session) -> bool:
    """Tell whether a column or a number reads tool calls that may be unseen."""
    experiment, columns = session.experiment, session.experiment.columns
    if any(kind_of(name) == "function" for name in experiment.app.tools):
        return False  # Their calls are seen, however the model asks for them.
    seen = {name for each in columns if isinstance(each, Judged) for name in each.sees}
    if any(f"trace.{field}" in seen or field in session.trace_reads for field in TOOL_FIELDS):
        return True
    computed = [each.function for each in columns if isinstance(each, Computed)]
    functions = [each for each in (*computed, *experiment.measure.sources) if callable(each)]
    codes = [getattr(each, "__code__", None) for each in functions if "trace" in reads(each)]
    names = (name for code in codes if code for name in _names_in(code))
    return reads_trace(experiment) and any(name in TOOL_FIELDS for name in names)


def _names_in(code: CodeType) -> Iterator[object]:
    """Yield the attributes and the keys that a function uses."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else [constant]


def shows_no_tools(table: Table) -> bool:
    """Tell whether models were asked, and none was offered a tool or called one."""
    has_steps = False
    # Arms take turns, since the first that has tools settles it.
    for rows in zip(*(arm.rows for arm in table.arms.values()), strict=False):
        for trace in filter(None, (row.trace for row in rows)):
            steps = read_steps(trace.exchanges)
            if any(step.offers_tools or step.tool_calls or not step.is_read for step in steps):
                return False
            has_steps = has_steps or bool(steps)
    return has_steps
