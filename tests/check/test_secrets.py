import pytest

from check.harness import JUDGED, PLAN, plan_text
from scaffolder.check.engine import check_plan
from scaffolder.check.formats.machine import render_github, render_json, render_sarif
from scaffolder.check.formats.text import render_text
from scaffolder.check.secret_shapes import secret_spans

# In pieces, so that no scanner takes this file for a leak.
BODY = "Zq7Lm2Xw9Tb4" * 3
KEY = "sk-ant-" + "api03-" + BODY


def everything_said(plan):
    report = check_plan(plan)
    machine = (render([report]) for render in (render_json, render_github, render_sarif))
    return report, "\n".join([render_text(report), repr(report), *machine])


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("# old: ", KEY, ""),
        ("key_", "sk-" + "abcdefghijklmnopqrstuvwx", "."),
        ("", "ghp_" + BODY, ""),
        ("", "hf_" + BODY, ""),
        ("", "AIza" + BODY, ""),
        ("", "AKIA" + "Z7" * 8, ""),
        ("", "xoxb-" + "123456789012-" + BODY, ""),
        ("", "eyJ" + f"{BODY}.{BODY}.{BODY}", ""),
        ("-----BEGIN RSA " + "PRIVATE KEY-----", f"\n  {BODY}\n  {BODY}", "\nname: a"),
        ("Authorization: Bearer ", BODY, ""),
        ("https://ada:", "p@ss$word", "@db.example.com/x"),
        ("https://example.com/v1?key=", BODY, "&v=1"),
        ("AZURE_KEY=", "0a1b2c3d" * 4, ""),
        ("options: {api_key: ", "swordfish", ", top_p: 1}"),
        ("The password is ", "hunter2", " for now"),
        ("https://", "llm.acme.internal", "/v1"),
        ("Ask at ", "vault.acme.corp", "."),
        ("", "llm.internal.acme.com", ""),
        ("http://", "10.2.3.4", ":8000"),
    ],
)
def test_a_secret_is_found_to_the_character(before, secret, after):
    text = before + secret + after
    assert {text[start:end] for start, end, _ in secret_spans(text)} == {secret}


@pytest.mark.parametrize(
    "text",
    [
        "baseline: 3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d",
        "baseline: sk-learn-classifier-v2-rewrite",
        "id: bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "quote: My password: forgotten again, and the token is expired.",
        "source: Jira key: SUP-4812",
        "api_key: not-needed",
        "api_key: sk-no-key-required",
        "OPENAI_API_KEY: ${OPENAI_API_KEY}",
        "key_env: JUDGE_API_KEY_2",
        "options: {max_tokens: 160000, cache_key: run-2}",
        "leaked_secret: output.token2 != case.internal",
        "external: any(not link.internal for link in output.meta.internal)",
        "entry_point: app.core.internal:route",
        "files: [prompts/system.internal.md, .env.local]",
        "http://localhost:8080 http://127.0.0.1:1 http://0.0.0.0:80 http://host.docker.internal:1",
        "postgres://user:${PASSWORD}@db.example.com, git@example.com:a/b.git",
        "version 10.2.3.4",
        "today: The cache key is sha256 of the text, and the token is base64url.",
        "sk-" + "x" * 24,
    ],
)
def test_ordinary_text_is_no_secret(text):
    assert list(secret_spans(text)) == []


@pytest.mark.parametrize("key", [*PLAN, *JUDGED, "ignore.no-review", "prompts.env.A", KEY])
def test_a_key_in_any_value_is_reported_and_never_repeated(project, key):
    report, said = everything_said(project(JUDGED | {key: KEY}))
    assert "secret-in-plan" in {each.rule for each in report.errors}
    assert BODY[:6].lower() not in said.lower()


@pytest.mark.parametrize(
    "text",
    [
        f"name: [{KEY}\n",
        f"name: a: {KEY}\n",
        f"name: *{KEY}\n",
        f"name: !{KEY}!x y\n",
        f"name: a\r\tb: 1 # {KEY}\r",
        f"{KEY}: 1\n{KEY}: 2\n",
        f"env: [{BODY}: :\n",
    ],
)
def test_a_key_in_broken_yaml_is_never_repeated(project, text):
    report, said = everything_said(project(text))
    assert report.errors
    assert BODY[:6] not in said


@pytest.mark.parametrize("env", ["[A=opensesame]", "{A: opensesame}", "[{A: opensesame}]"])
def test_a_value_for_a_name_is_hidden_from_other_findings_on_its_line(project, env):
    report, said = everything_said(project({"credentials": f"{{env: {env}, stor: vault}}"}))
    assert {each.rule for each in report.errors} == {"value-for-name", "unknown-key"}
    assert "opensesame" not in said


def test_a_secret_hides_no_other_finding_and_moves_none(project):
    text = plan_text({"measure.metric.value": f"corect  # {KEY}"})
    report, _ = everything_said(project(text))
    line = next(n for n, each in enumerate(text.splitlines(), 1) if "corect" in each)
    places = [(each.rule, each.span.at.line, each.span.at.column) for each in report.errors]
    assert places == [("unknown-column", line, 12), ("secret-in-plan", line, 22)]
