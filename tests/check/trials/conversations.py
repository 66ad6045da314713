from check.harness import cases, fails, passes

TALK = {
    "models.user.id": "openai/gpt-4.1-mini-2025-04-14",
    "prompts.conversation": "{input: message, goal: wish}",
    "data.inputs": None,
}
SCRIPT = TALK | {"models.user": None, "prompts.conversation": "{input: message, turns: wish}"}
ADAPTED = TALK | {"prompts.adapter": "adapter:call"}
ENDED = {"measure.columns.acted": "trace.ended"}


def wishes(wish=lambda n: f"Card {n} is lost", adapter="entry, user"):
    return {"cases.csv": cases(wish=wish), "adapter.py": f"def call({adapter}): ...\n"}


TRIALS = [
    fails("no-user", "a goal", TALK | {"models.user": None}, files=wishes()),
    passes("no-user", "a model", TALK, files=wishes()),
    fails("unused-user", "no conversation", {"models.user.id": TALK["models.user.id"]}),
    passes("unused-user", "a goal", TALK, files=wishes()),
    fails(
        "goal-is-input",
        "renamed",
        TALK | {"data.inputs": "{note: wish}"},
        files=wishes(),
        also=["inputs-misfit"],
    ),
    fails("goal-is-input", "the messages", TALK | {"data.inputs": "[message]"}, files=wishes()),
    passes("goal-is-input", "no inputs", TALK | {"data.inputs": "[]"}, files=wishes()),
    fails("unusable-goal", "empty", TALK, files=wishes(lambda n: "Help" * (n != 3)), says="empty"),
    fails("unusable-goal", "text for a script", SCRIPT, files=wishes(), says="not a list"),
    passes("unusable-goal", "JSON in a cell", SCRIPT, files=wishes(lambda n: f'"[""Hi {n}""]"')),
    fails("missing-field", "the goal", TALK),
    fails("missing-key", "inputs with no conversation", {"data.inputs": None}),
    fails("invalid-value", "no goal", TALK | {"prompts.conversation": "{max_turns: 3}"}),
    fails(
        "inputs-misfit",
        "the messages",
        TALK | {"prompts.conversation": "{goal: wish}"},
        files=wishes(),
        says="`messages`",
    ),
    passes("adapter-misfit", "one that drives", ADAPTED, files=wishes()),
    fails("adapter-misfit", "one that wants the goal", ADAPTED, files=wishes(adapter="e, wish")),
    fails("unknown-trace-field", "no conversation", ENDED),
    passes("unknown-trace-field", "a conversation", TALK | ENDED, files=wishes()),
]
