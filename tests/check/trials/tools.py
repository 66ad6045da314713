from check.harness import fails, passes

MAIL = {"router/mail.py": "def send(to): ...\n"}
COMMAND = {"prompts.entry_point": None, "models.under_test.factory": None, "prompts.command": "cat"}
MOVED = {"committed": MAIL, "app": {"router/mail.py": "", "router/post.py": "def send(to): ...\n"}}


def tools(lines):
    return {"prompts.tools": f"{{{lines}}}"}


TRIALS = [
    fails("invalid-value", "a misspelt tool rule", tools("SEARCH_URL: replya"), says="`replay`"),
    fails("invalid-value", "`other` for `others`", tools("other: block"), says="`others`"),
    fails("invalid-value", "a tool's file", tools("router/mail.py:send: block"), says="shop.mail"),
    fails("invalid-value", "a result for all tools", tools("others: {returns: 1}")),
    passes(
        "invalid-value",
        "every form of tool",
        tools("'*.a.com': Block, 'b.com:81/v1': live, URL: {returns: null}, others: stop"),
    ),
    passes("tool-missing", "a tool", tools("router.mail:send: block"), committed=MAIL),
    passes("tool-missing", "a new tool", tools("router.mail:send: block"), app=MAIL),
    passes("tool-missing", "a host like a package", tools("router.example.com: block")),
    fails("tool-missing", "a typo", tools("router.mail:sned: live"), committed=MAIL, says="`send`"),
    fails(
        "tool-missing",
        "a dot for the colon",
        tools("router.mail.send: block"),
        committed=MAIL,
        says="router.mail:send",
    ),
    fails("tool-missing", "a move", tools("router.post:send: block"), **MOVED, says="mail.py"),
    passes(
        "tool-missing",
        "a move that is listed twice",
        tools("router.post:send: block, router.mail:send: block"),
        **MOVED,
    ),
    fails(
        "tool-missing",
        "no fake",
        tools("router.mail:send: {function: 'fakes:send'}"),
        committed=MAIL,
        says="fakes.py",
    ),
    passes("tool-unenforceable", "a command's variable", COMMAND | tools("SEARCH_URL: replay")),
    fails("tool-unenforceable", "a command's host", COMMAND | tools("a.com: block")),
    fails("tool-unenforceable", "a command's others", COMMAND | tools("others: stop")),
    fails("tool-unenforceable", "a command's function", COMMAND | tools("a:b: live")),
    fails("tool-unenforceable", "a fake host", tools("a.com: {function: 'os:getpid'}")),
    fails("tool-unenforceable", "a stopped host", tools("a.com: stop"), says="`block`"),
]
