from check.harness import JUDGED, fails, passes

TESTED, JUDGE = "models.under_test.id", "models.judge.id"
CLAUDE_ARM = {"prompts.variants.b": "{model: anthropic/claude-opus-4-1-20250805, env: {M: o}}"}

TRIALS = [
    fails("family-for-id", "a product name", {TESTED: "Claude Sonnet"}, at="Claude Sonnet"),
    fails("family-for-id", "the judge's", JUDGED | {JUDGE: "gemini"}, at="gemini"),
    passes("family-for-id", "a local name", {TESTED: "ollama/mistral"}),
    fails("moving-alias", "latest", {TESTED: "anthropic/claude-3-5-haiku-latest"}),
    fails("moving-alias", "no snapshot", {TESTED: "openai/gpt-4o"}),
    passes("moving-alias", "a snapshot"),
    fails("no-judge", "a judged column", JUDGED | {"models.judge": None}, says="`polite`"),
    passes("no-judge", "a judge", JUDGED),
    fails("unused-judge", "no judged column", {JUDGE: JUDGED[JUDGE]}),
    passes("unused-judge", "a judged column", JUDGED),
    fails("judge-same-family", "another host", JUDGED | {JUDGE: "azure/gpt-4.1"}, says="gpt"),
    fails("judge-same-family", "a router", JUDGED | {JUDGE: "openrouter/openai/o3"}),
    fails("judge-same-family", "a stated family", JUDGED | {"models.judge.family": "GPT"}),
    fails("judge-same-family", "a variant's", JUDGED | CLAUDE_ARM, says="claude"),
    fails("judge-same-family", "itself", JUDGED | {TESTED: "local/x-1", JUDGE: "local/x-1"}),
    passes("judge-same-family", "another maker", JUDGED),
    passes("judge-same-family", "two unknowns", JUDGED | {TESTED: "local/x1", JUDGE: "local/y1"}),
    fails("no-review", "none", {"models.review": None}, at="models"),
    passes("no-review", "one"),
]
