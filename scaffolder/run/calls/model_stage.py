"""The stage for our own calls to a model, such as a judge's. Only its rows are cached."""

from scaffolder.apps.messages import Answer
from scaffolder.models.judge_reply import CutReplyError, RejectedRequestError, UnreadableReplyError
from scaffolder.models.outcome import Outcome
from scaffolder.run.calls.call_result import clean
from scaffolder.run.calls.stage import Job, Stage
from scaffolder.run.session import Session
from scaffolder.store.row import Row, RowError

REJECTED = "the provider rejected the request: "


class ModelStage(Stage):
    def __init__(self, session: Session, name: str = "judge") -> None:
        super().__init__(session, name)
        self.recorder.replays = False

    def _row_of(self, job: Job, answer: Answer, outcome: Outcome) -> Row:
        """Word an error from the exception itself. Its traceback would be DSPy's and ours."""
        row, failure = super()._row_of(job, answer, outcome), answer.failure
        if row.error is None:
            return row
        kind = failure.types[0] if failure and failure.types else None
        text = clean(failure.text, self._session.secrets) if failure else ""
        error = RowError(
            "provider" if row.error.kind == "app" else row.error.kind, row.error.message
        )
        if kind == UnreadableReplyError.__name__:
            message = "the judge's reply is not one pass or fail with a reason"
            error = RowError("judge", message, detail=text)
        elif kind == CutReplyError.__name__:
            cap, _, reply = text.partition("\n")
            error = RowError("judge", f"the judge's reply was cut off by {cap}", detail=reply)
        elif kind == RejectedRequestError.__name__:
            error = RowError("app", REJECTED + text)
        return row._replace(errors=(error,))
