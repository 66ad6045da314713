"""Secrets in the less usual places: an arm's own variables, another secret, a key and a cell."""

import json
import os
from types import SimpleNamespace

import pytest

from scaffolder.apps.messages import Answer, Failure
from scaffolder.experiment import App, Arm, Credentials
from scaffolder.git.app_source import AppSource
from scaffolder.models.exchange import Exchange
from scaffolder.models.outcome import Outcome
from scaffolder.models.talk import Talk
from scaffolder.run.calls.call_result import answered_row
from scaffolder.run.columns.batch import RowBatch
from scaffolder.run.exchanges.tape import Tape
from scaffolder.run.redaction import Secrets
from scaffolder.store.row import Row, RowError
from scaffolder.store.traces import Trace
from support.repos import commit
from support.sessions import session_in

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
LONGER = f"{KEY}.Zq7Lm2Xw9Tb4Hc5Rv8Nd"
OF_AN_ARM = "Hc5Rv8NdZq7Lm2Xw9Tb4"
OVERRIDDEN = "Xw9Tb4Hc5Rv8NdZq7Lm2"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    root = tmp_path_factory.mktemp("app")
    commit(root, {"app.py": ""})
    app = App(entry_point="app:answer", model="local/any")
    arms = [Arm("candidate", env={"SEARCH_API_KEY": OF_AN_ARM})]
    source = AppSource(app, root, arms)
    (keys := tmp_path_factory.mktemp("home") / "keys.env").write_text(f"CRM_API_KEY={OVERRIDDEN}")
    credentials = Credentials(env_file=str(keys))
    plan = SimpleNamespace(folder=root, app=app, arms=arms, credentials=credentials)
    plan.judge = plan.optimize = plan.user = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", {"CRM_API_KEY": KEY, "CRM_TOKEN": LONGER})
        return Secrets(plan, source, [])


def test_a_key_that_only_one_arm_has_is_hidden(secrets):
    assert secrets.redact(f"refused {OF_AN_ARM}") == "refused [SEARCH_API_KEY]"


def test_a_key_of_the_env_file_is_hidden_although_the_shell_overrides_it(secrets):
    assert secrets.environment["CRM_API_KEY"] == KEY
    assert secrets.redact(f"refused {OVERRIDDEN}") == "refused [CRM_API_KEY in the env file]"


def test_a_secret_that_starts_with_another_is_hidden_whole(secrets):
    assert secrets.redact(f"{LONGER} and {KEY}") == "[CRM_TOKEN] and [CRM_API_KEY]"


def test_a_secret_that_names_a_field_of_an_output_is_restored(secrets):
    output = {"calls": [{KEY: 3}]}
    stored = secrets.redact_output(json.dumps(output))
    assert KEY not in stored
    assert secrets.restore(json.loads(stored)) == output


def test_a_key_that_a_column_cuts_short_is_hidden(secrets):
    assert secrets.redact_cell(f"Use {KEY}"[:28]) == "Use [CRM_API_KEY]"


def test_a_key_in_the_error_of_a_column_is_hidden(secrets):
    batch = RowBatch([Row(None, "candidate")], secrets, ())
    batch.add("size", [RowError("scorer", f"not a number: {KEY}", detail=f"int({KEY})")])
    [row] = batch.scored_rows()
    hidden = RowError("scorer", "not a number: [CRM_API_KEY]", "size", "int([CRM_API_KEY])")
    assert row.errors == (hidden,)


def row_of(answer, outcome, secrets):
    return answered_row(Row(None, "candidate"), answer, outcome, Tape("", ""), None, secrets)


def test_no_part_of_a_key_is_left_where_a_long_error_is_cut(secrets):
    # Wherever the cut falls, one of these has a key across it.
    for indent in range(0, len(KEY), 4):
        failure = Failure("raised", "-" * indent + f"{KEY} " * 400, detail=f"raise Refused({KEY})")
        error = row_of(Answer(1, None, failure, 0), Outcome("app", ""), secrets).error
        assert set(error.message) <= set("-[CRM_API_KEY] ")
        assert error.detail == "raise Refused([CRM_API_KEY])"


def test_a_key_in_the_error_of_another_thread_is_hidden(secrets):
    answer = Answer(1, '"done"', None, 0, strays=[Failure("raised", f"refused {KEY}")])
    assert row_of(answer, Outcome("fine", ""), secrets).stray == "refused [CRM_API_KEY]"


def test_no_part_of_a_conversations_trace_keeps_a_key(tmp_path):
    commit(tmp_path, {"app.py": ""})
    said = [{"role": role, "content": f"Use {KEY}"} for role in ("user", "assistant")]
    sent = Exchange(f"https://crm.test/{KEY}?token={OF_AN_ARM}", json.dumps(said).encode())
    with session_in(tmp_path, {"CRM_API_KEY": KEY}) as session:
        stored = session.traces.read(session.traces.add(Trace([sent], "", Talk(said), [sent])))
        assert [key for key in (KEY, OF_AN_ARM) if key in repr(stored)] == []
        assert session.secrets.restore(stored.talk.messages) == said
