"""The inputs of a conversation, for the checks that look for one case's in another's requests."""

from collections.abc import Sequence
from dataclasses import replace

from scaffolder.run.session import Session
from scaffolder.store.row import Row


def as_spoken(session: Session, rows: Sequence[Row]) -> Sequence[Row]:
    """Put what the user said in the place of each row's goal, which no request holds."""
    if not (conversation := session.experiment.app.conversation):
        return rows

    def spoken(row: Row) -> Row:
        trace = row.stored_trace and session.traces.read(row.stored_trace.id, bodies=False)
        if not (trace and trace.talk):
            return row
        longest = max(trace.talk.script, key=len, default="")
        said = {conversation.field: longest, conversation.input: trace.talk.messages}
        return row._replace(case=replace(row.case, inputs=row.case.inputs | said))

    return list(map(spoken, rows))
