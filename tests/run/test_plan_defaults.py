"""The plan's keys that steer a run: `volatile`, `timeout`, `concurrency` and waived doubts."""

import runpy
import sys

from scaffolder.check.engine import check_plan
from scaffolder.check.rule import all_rules
from scaffolder.doubts import DOUBT_NAMES
from scaffolder.run.options import Listener, Options
from scaffolder.run.session import open_session
from support.repos import write


def under_prompts(*lines):
    return "  baseline: main", "\n  ".join(["  baseline: main", *lines])


def ignoring(entries):
    return "credentials:", f"ignore: {entries}\ncredentials:"


def generated(shop, monkeypatch):
    monkeypatch.syspath_prepend(shop.folder)
    monkeypatch.setitem(sys.modules, "columns", None)
    del sys.modules["columns"]
    return runpy.run_path(shop.folder / "experiment.py")["experiment"]


def errors_after(shop, edit):
    plan = shop.folder / "plan.yaml"
    sound = plan.read_text()
    write(shop.folder, {"plan.yaml": sound.replace(*edit)})
    errors = check_plan(plan, errors_only=True).errors
    plan.write_text(sound)
    return [f"{error.message}; {error.help}" for error in errors]


def test_the_keys_reach_the_generated_experiment(make_eval, monkeypatch):
    keys = under_prompts(r"volatile: ['Time: .*', '\d\d:\d\d']", "timeout: 300", "concurrency: 2")
    waiver = ignoring("{disturbed: It counts its calls., no-review: I work alone.}")
    experiment = generated(make_eval(plan=[keys, waiver]), monkeypatch)
    assert experiment.app.volatile == ["Time: .*", r"\d\d:\d\d"]
    assert experiment.waived == {"disturbed": "It counts its calls."}
    for given, wanted in [
        (Options(), (300, 2)),
        (Options(timeout=120), (120, 2)),
        (Options(concurrency=9), (300, 9)),
    ]:
        with open_session(experiment, given, Listener()) as session:
            assert (session.options.timeout, session.options.concurrency) == wanted


def test_the_plans_timeout_ends_a_call_unless_a_flag_allows_more(make_eval):
    app = "import time\ndef answer(question): return time.sleep(1) or ask(question)"
    shop = make_eval(app=app, count=1, plan=[under_prompts("timeout: 0.1")])
    assert "0.1 s" in shop.command("--check", expect=2).stderr
    shop.command("--check", "--timeout", "120", expect=0)


def test_check_refuses_values_that_cannot_work(make_eval):
    shop = make_eval()
    for line, said in {
        "volatile: ['(unclosed']": "is not a regular expression",
        "volatile: ['a{99999999999}']": "is not a regular expression",
        r"volatile: ['Time: .*', '\d*']": "matches the empty text",
        "volatile: '.*'": "matches the empty text",
        "volatile: '.+'": "matches any text",
        r"volatile: '[\s\S]'": "matches any text",
        r"volatile: '\w+'": "matches any text",
        "timeout: 0": "prompts.timeout",
        "timeout: nan": "prompts.timeout",
        "timeout: soon": "prompts.timeout",
        "concurrency: 0": "prompts.concurrency",
        "concurrency: 1.5": "prompts.concurrency",
    }.items():
        [error] = errors_after(shop, under_prompts(line))
        assert said in error
    assert errors_after(shop, under_prompts(r"volatile: ['\d+', '[0-9a-f]{32}', 2027]")) == []
    [error] = errors_after(shop, ignoring("{disturbd: A reason.}"))
    assert "`disturbed`" in error
    assert errors_after(shop, ignoring("{disturbed: }"))


def test_no_doubt_has_the_name_of_a_rule():
    assert not all_rules().keys() & set(DOUBT_NAMES)
