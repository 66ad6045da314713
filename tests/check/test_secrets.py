import pytest

from check.harness import JUDGED, PLAN, plan_text
from scaffolder.check.engine import check_plan
from scaffolder.check.rendering import render_github, render_json, render_sarif, render_text
from scaffolder.secret_detection import (
    Secrecy,
    credential_spans,
    secrecy,
    secret_spans,
    secrets_in,
)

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
    report, said = everything_said(project(JUDGED | {key: KEY}, rows=10))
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


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("TOKEN_LIMIT", "12000000", Secrecy.SETTING),
        ("MAX_TOKENS", "4096", Secrecy.SETTING),
        ("SORT_KEY", "created_at_then_customer_name", Secrecy.SETTING),
        ("CACHE_KEY_PREFIX", BODY, Secrecy.SETTING),
        ("ROW_KEY", "customerId", Secrecy.SETTING),
        ("AUTH_URL", "https://example.com/oauth2/v2", Secrecy.SETTING),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/service-account.json", Secrecy.SETTING),
        ("PWD", "/srv/7f3a9c1e5b", Secrecy.SETTING),
        ("GITHUB_SHA", "3f2a9c1d" * 5, Secrecy.SETTING),
        ("TOKEN_COUNTER", "gpt-4o-mini-2024-07-18", Secrecy.SETTING),
        ("AUTH_MESSAGE", "Please sign in to see your orders", Secrecy.SETTING),
        ("USE_API_KEY", "false", Secrecy.SETTING),
        ("STRIPE_KEY", "made-up-0123456789", Secrecy.UNSURE),
        ("stripeKey", "correct-horse-battery", Secrecy.UNSURE),
        ("COSMOS_PRIMARY_KEY", BODY, Secrecy.UNSURE),
        ("SLACK_WEBHOOK_URL", "https://example.com/a/b", Secrecy.UNSURE),
        ("SLACK_BOT_TOKEN", "made-up-0123456789", Secrecy.KEY),
        ("PGPASSWORD", "swordfish", Secrecy.KEY),
        ("CLAUDE", KEY, Secrecy.KEY),
    ],
)
def test_a_variable_is_judged_by_its_name_and_its_value(name, value, expected):
    assert secrecy(name, value) is expected


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DATABASE_URL", "postgres://ada:p%40ss-word-1@db/x", "p%40ss-word-1"),
        ("DATABASE_URL", "postgres://ada:abc@db/x", "ada:abc@"),
        ("ERRORS", f"https://{BODY}@example.com/12", BODY),
        ("ALERTS", "https://hooks.slack" + f".com/services/T01/B01/{BODY}", BODY),
        ("STORAGE", f"AccountName=a;AccountKey={BODY};Suffix=b", BODY),
        ("OTEL_HEADERS", f"Authorization=Bearer {BODY}", BODY),
        ("SEARCH_KEYS", f"{BODY},{BODY[::-1]}", BODY[::-1]),
    ],
)
def test_a_secret_is_found_inside_a_variable(name, value, secret):
    assert secret in dict(secrets_in(name, value)).values()


@pytest.mark.parametrize("before", [" ", "\\n", "%3D", "\\u201c", "key="])
def test_a_key_is_found_after_an_escape(before):
    text = f'{before}{KEY}"'
    assert [text[start:end] for start, end in credential_spans(text)] == [KEY]


def test_check_refuses_in_a_plan_what_a_run_would_hide(project):
    settings = {"prompts.env.SORT_KEY": "created_at", "prompts.env.DB_PWD": "made-up-0123456789"}
    report, said = everything_said(project(settings))
    assert [each.rule for each in report.errors] == ["secret-in-plan"]
    assert "0123456789" not in said
