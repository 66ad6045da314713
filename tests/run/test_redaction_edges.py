"""Secrets in the less usual places: an arm's own variables, another secret, a key and a cell."""

import json
import os
from types import SimpleNamespace

import pytest

from scaffolder.experiment import App, Arm, Credentials
from scaffolder.git.app_source import AppSource
from scaffolder.run.redaction import Secrets
from support.repos import commit

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
LONGER = f"{KEY}.Zq7Lm2Xw9Tb4Hc5Rv8Nd"
OF_AN_ARM = "Hc5Rv8NdZq7Lm2Xw9Tb4"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    root = tmp_path_factory.mktemp("app")
    commit(root, {"app.py": ""})
    app = App(entry_point="app:answer", model="local/any")
    arms = [Arm("candidate", env={"SEARCH_API_KEY": OF_AN_ARM})]
    source = AppSource(app, root, arms)
    plan = SimpleNamespace(folder=root, app=app, arms=arms, credentials=Credentials())
    plan.judge = plan.optimize = plan.user = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", {"CRM_API_KEY": KEY, "CRM_TOKEN": LONGER})
        return Secrets(plan, source, [])


def test_a_key_that_only_one_arm_has_is_hidden(secrets):
    assert secrets.redact(f"refused {OF_AN_ARM}") == "refused [SEARCH_API_KEY]"


def test_a_secret_that_starts_with_another_is_hidden_whole(secrets):
    assert secrets.redact(f"{LONGER} and {KEY}") == "[CRM_TOKEN] and [CRM_API_KEY]"


def test_a_secret_that_names_a_field_of_an_output_is_restored(secrets):
    output = {"calls": [{KEY: 3}]}
    stored = secrets.redact_output(json.dumps(output))
    assert KEY not in stored
    assert secrets.restore(json.loads(stored)) == output


def test_a_key_that_a_column_cuts_short_is_hidden(secrets):
    assert secrets.redact_cell(f"Use {KEY}"[:28]) == "Use [CRM_API_KEY]"
