import re

import pytest

from support.evals import MODEL
from support.repos import git, write


def test_it_makes_one_live_call_each_time_and_shows_the_commits_answer_and_row(make_eval, server):
    shop = make_eval(count=1)
    shop.run()
    for calls in (3, 4):
        said = shop.command("--check", expect=0).stdout
        assert len(server.requests) == calls
    assert said.endswith("shop: preflight OK.\n")
    assert said.count(git(shop.root, "rev-parse", "--short=12", "HEAD")) == 2
    assert f"answered as {MODEL}" in said
    assert '{"correct": true}' in said
    assert "ok  baseline call " in said
    assert len({len(name) for name in re.findall(r"(?m)^ok  .+?  +", said)}) == 1


@pytest.mark.parametrize("handler", ["raise", "return 'a0'"])
def test_a_wrong_key_fails_it_after_one_call(make_eval, server, handler):
    app = f"""
    def answer(question):
        try:
            return ask(question)
        except Exception:
            {handler}
    """
    shop = make_eval(app=app)
    server.key = "another-key"
    said = shop.command("--check", expect=2).stderr
    assert "failed at the live call" in said
    assert "refused the key" in said
    assert 'File "' not in said
    assert len(server.requests) == 1


def test_a_cheap_filter_is_passed_over_until_a_case_reaches_the_model(make_eval):
    app = """
    def answer(question):
        first = ask(question, "gpt-4.1-nano-2025-04-14")
        return first if question == "q0" else ask(f"{PROMPT} {question}")
    """
    assert f"answered as {MODEL}" in make_eval(app=app).command("--check", expect=0).stdout


def test_an_app_that_calls_another_model_fails_after_one_call(make_eval, server):
    shop = make_eval(app="def answer(question): return ask(question, 'gpt-4.1-2025-04-14')")
    said = shop.command("--check", expect=2).stderr
    assert "was never requested; the app used `gpt-4.1-2025-04-14`" in said
    assert len(server.requests) == 1
    assert "calls another model" in shop.command(expect=2).stderr


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (("credentials:", "credentials:\n  expect: output == 'hello'"), "at the expectation"),
        (("output == case.answer", '{function: "scorers:size", type: bool}'), "at the columns"),
    ],
)
def test_an_answer_that_does_not_fit_the_plan_fails_it(make_eval, edit, said):
    shop = make_eval()
    write(shop.folder, {"scorers.py": "def size(case, output):\n    return len(output)\n"})
    shop.replan(edit)
    assert said in shop.command("--check", expect=2).stderr


def test_an_arm_that_does_not_import_fails_it_without_a_call(make_eval, server):
    app = "assert PROMPT == 'new'\ndef answer(question): return ask(question)"
    assert "failed at the imports: baseline" in make_eval(app=app).command("--check").stderr
    assert server.requests == []


def test_variables_come_from_the_env_file(make_eval, server):
    shop = make_eval(plan=[("credentials:", "credentials:\n  env_file: .env")])
    server.key = "from-the-file"
    write(shop.folder, {".env": "OPENAI_API_KEY=from-the-file\n"})
    shop.command("--check", env={"OPENAI_API_KEY": ""}, expect=0)


def test_the_env_file_may_be_in_the_home_folder(make_eval, server, tmp_path):
    shop = make_eval(plan=[("credentials:", "credentials:\n  env_file: ~/keys.env")])
    server.key = "from-the-file"
    write(tmp_path / "home", {"keys.env": "OPENAI_API_KEY=from-the-file\n"})
    shop.command("--check", env={"OPENAI_API_KEY": "", "HOME": str(tmp_path / "home")}, expect=0)
