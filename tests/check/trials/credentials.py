from check.harness import EVAL, JUDGED, fails, passes

KEY = "sk-proj-" + "aB3dE5gH7jK9" * 3
DOTENV = {"credentials.env_file": ".env"}
ONE_KEY = JUDGED | {"credentials.env": "[OPENAI_API_KEY]"}
OWN_KEY = {"credentials.env": "[LLM_KEY]"}
READS_OWN = {"router/client.py": 'KEY = environ["LLM_KEY"]'}
READS_BOTH = READS_OWN | {"router/chat.py": 'KEY = environ["OPENAI_API_KEY"]'}

TRIALS = [
    fails("secret-in-plan", "a key in a comment", {"name": f"router  # {KEY}"}, at="x" * len(KEY)),
    fails("secret-in-plan", "a key for a name", {"credentials.env": f"[{KEY}]"}),
    fails("secret-in-plan", "a key for a column", {"measure.metric.value": KEY}),
    fails("secret-in-plan", "a password", {"prompts.env.DB": "postgres://me:hunter@db/x"}),
    fails("secret-in-plan", "a host", {"prompts.env.URL": "https://llm.acme.internal/v1"}),
    passes("secret-in-plan", "loopback", {"prompts.env.URL": "http://127.0.0.1:8080/v1"}),
    fails("value-for-name", "an assignment", {"credentials.env": "[A=hunter]"}, at="x" * 8),
    fails("value-for-name", "a bare key", {"credentials.env": "a1b2c3d4e5f6a7b8c9d0"}),
    fails("value-for-name", "a mapping", {"credentials.env": "{LLM: hunter}"}),
    fails("value-for-name", "an address", JUDGED | {"models.judge.base_url_env": "https://a.io"}),
    passes("value-for-name", "digits in names", {"credentials.env": "[GPT4O_EU2_API_KEY_V2]"}),
    fails("unlisted-variable", "no key", {"credentials.env": "[]"}, says="OPENAI_API_KEY"),
    fails("unlisted-variable", "the judge's", ONE_KEY, says="ANTHROPIC_API_KEY"),
    passes("unlisted-variable", "a key of its own", ONE_KEY | {"models.judge.key_env": "JUDGE"}),
    passes(
        "unlisted-variable",
        "a local server",
        {"credentials.env": "[]", "prompts.env.OPENAI_BASE_URL": "http://localhost:1/v1"},
    ),
    passes("unlisted-variable", "the app reads another name", OWN_KEY, committed=READS_OWN),
    fails("unlisted-variable", "the app does not read the listed name", OWN_KEY),
    fails("unlisted-variable", "the app reads both names", OWN_KEY, committed=READS_BOTH),
    fails("no-expect", "none", {"credentials.expect": None}),
    passes("no-expect", "one"),
    fails("env-file-tracked", "a committed one", DOTENV, committed={f"{EVAL}/.env": "A=1\n"}),
    passes("env-file-tracked", "an untracked one", DOTENV, files={".env": "A=1\n"}),
]
