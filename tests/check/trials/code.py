from check.harness import fails, passes

TRIAGE = "router/triage.py"
METHOD = {TRIAGE: "class Router:\n    def route(self, message): ...\n"}
ADAPTED = {"prompts.adapter": "adapter:call"}
SCORED = {"measure.columns.correct": '{function: "scorers:same", type: bool}'}
TYPED = """
    from dataclasses import dataclass
    @dataclass
    class Routed:
        {}
    def route(message) -> Routed: ...
"""


def entry(reference):
    return {"prompts.entry_point": reference}


def triage(source):
    return {TRIAGE: source}


def scorer(source):
    return {"scorers.py": source}


def optimized(program):
    return {"prompts.optimize": f'{{file: router/routes.md, program: "{program}"}}'}


TRIALS = [
    fails(
        "entry-point-missing",
        "a typo in a namespace package",
        entry("acme.bto:run"),
        committed={"acme/bot.py": ""},
        says="`acme.bot`",
    ),
    fails(
        "entry-point-missing",
        "a typo, once",
        entry("router.triage:rout"),
        says="`route`",
        at="router.triage:rout",
    ),
    fails(
        "entry-point-missing",
        "a mistyped module",
        entry("router.triag:route"),
        says="`router.triage`",
    ),
    fails(
        "entry-point-missing",
        "a mistyped package",
        entry("ruter.triage:route"),
        says="`router.triage`",
    ),
    fails(
        "entry-point-missing",
        "a new module",
        entry("fresh:run"),
        app={"fresh.py": "def run(message): ..."},
        says="in the baseline",
    ),
    fails(
        "entry-point-missing",
        "a renamed function",
        app=triage("def send(message): ..."),
        says="in the candidate",
    ),
    fails(
        "entry-point-missing",
        "a variant that renames it",
        {"prompts.variants.v": f"{{file: {TRIAGE}, old: def route, new: def x}}"},
        says="`v`",
    ),
    fails(
        "entry-point-missing",
        "a module left out",
        {"prompts.paths": "[router/llm.py]"},
        says="prompts.paths",
    ),
    passes("entry-point-missing", "an installed library", entry("dspy:Predict")),
    passes(
        "entry-point-missing",
        "a generated module",
        entry("router.made:run"),
        app={".gitignore": "made.py", "router/made.py": ""},
    ),
    passes(
        "entry-point-missing",
        "a namespace package under src",
        entry("acme.bot:run"),
        committed={"src/acme/bot.py": "def run(message): ..."},
    ),
    fails(
        "adapter-needed",
        "a method",
        entry("router.triage:Router.route"),
        committed=METHOD,
        says="entry().route(",
    ),
    fails(
        "adapter-needed", "a positional parameter", committed=triage("def route(message, /): ...")
    ),
    fails(
        "adapter-needed", "a constant", committed=triage("route = 'cards'"), says="not a function"
    ),
    passes(
        "adapter-needed",
        "an object with invoke",
        committed=triage("class Graph:\n    def invoke(self, state): ...\nroute = Graph()"),
    ),
    passes(
        "adapter-needed",
        "a method with an adapter",
        entry("router.triage:Router.route") | ADAPTED,
        committed=METHOD,
    ),
    fails(
        "inputs-misfit",
        "another name",
        committed=triage("def route(text): ..."),
        says="{text: message}",
        at="message",
    ),
    fails(
        "inputs-misfit",
        "a parameter that the change adds",
        app=triage("def route(message, *, client): ..."),
        says="in the candidate needs `client`",
    ),
    passes(
        "inputs-misfit",
        "a renamed field",
        {"data.inputs": "{text: message}"},
        committed=triage("async def route(text, n=1): ..."),
    ),
    passes(
        "inputs-misfit",
        "a decorator that may supply the rest",
        committed=triage("from di import inject\n@inject\ndef route(db, message): ..."),
    ),
    fails("adapter-missing", "no file", ADAPTED, says="write adapter.py"),
    fails(
        "adapter-missing",
        "no function",
        ADAPTED,
        files={"adapter.py": "def calls(entry): ..."},
        says="`calls`",
    ),
    passes(
        "adapter-missing",
        "one in the app",
        ADAPTED,
        committed={"adapter.py": "def call(entry, message): ..."},
    ),
    fails(
        "adapter-misfit",
        "no room for the entry point",
        ADAPTED,
        files={"adapter.py": "def call(message): ..."},
        says="def call(entry, message)",
    ),
    passes(
        "adapter-misfit",
        "any inputs",
        ADAPTED,
        files={"adapter.py": "async def call(entry, **inputs): ..."},
    ),
    fails(
        "setup-misfit", "no adapter", {"prompts.setup": "adapter:setup"}, says="needs an adapter"
    ),
    *(
        trial(
            "setup-misfit",
            what,
            ADAPTED | {"prompts.setup": "adapter:setup"},
            files={"adapter.py": f"def call(entry, message, scratch): ...\n{source}"},
        )
        for trial, what, source in [
            (fails, "no function", ""),
            (fails, "no room for the entry point", "def setup(): ..."),
            (passes, "scratch folders", "async def setup(entry, scratch): ..."),
        ]
    ),
    fails(
        "program-missing",
        "a typo",
        optimized("router.triage:Routr"),
        committed=triage("def route(message): ...\nclass Router: ..."),
        says="`Router`",
        also=["optimize-needs-splits"],
    ),
    passes("program-missing", "a new class", optimized("router.triage:Router"), app=METHOD),
    fails(
        "factory-missing",
        "a typo",
        {"models.under_test.factory": "router.llm:get_modl"},
        says="`get_model`",
    ),
    passes("factory-missing", "one outside the paths", {"prompts.paths": f"[{TRIAGE}]"}),
    fails(
        "model-not-in-app",
        "a model with a shorter name",
        {"models.under_test.id": "openai/gpt-4o"},
        at="openai/gpt-4o",
    ),
    fails(
        "model-not-in-app",
        "a variant's model",
        {"prompts.variants.v": "{model: openai/o3, env: {M: o1}}"},
        at="openai/o3",
    ),
    passes("model-not-in-app", "an alias of it", app={"router/llm.py": "M = 'azure/gpt-4o-mini'"}),
    passes(
        "model-not-in-app",
        "a variable",
        {"models.under_test.id": "openai/o3", "prompts.env.M": "o3"},
    ),
    passes(
        "model-not-in-app",
        "an ignored .env",
        {"models.under_test.id": "openai/o3"},
        app={".gitignore": ".env", ".env": "M=o3"},
    ),
    fails(
        "scorer-missing",
        "no file, once",
        SCORED | {"measure.columns.acted": '{function: "scorers:acted", type: bool}'},
    ),
    fails(
        "scorer-missing",
        "no function",
        SCORED,
        files=scorer("def sane(case, output): ..."),
        says="`sane`",
    ),
    passes(
        "scorer-missing",
        "one taken from the app",
        SCORED,
        files=scorer("from router.text import same"),
        app={"router/text.py": "def same(a, b): ..."},
    ),
    fails(
        "scorer-misfit",
        "one parameter",
        SCORED,
        files=scorer("def same(output): ..."),
        says="takes `(output)`",
    ),
    fails(
        "scorer-misfit",
        "swapped parameters",
        SCORED,
        files=scorer("def same(output, case): ..."),
        says="swapped",
    ),
    passes(
        "scorer-misfit",
        "other names",
        SCORED,
        files=scorer("same = lambda row, answer, trace=None: True"),
    ),
    fails(
        "unknown-output-field",
        "a typo, once",
        committed=triage(TYPED.format("routes: str")),
        says="`routes`",
        at="route",
    ),
    fails(
        "unknown-output-field",
        "a field that the change adds",
        committed=triage(TYPED.format("team: str")),
        app=triage(TYPED.format("route: str")),
        says="in the baseline",
    ),
    fails(
        "unknown-output-field",
        "a field of text",
        committed=triage("def route(message) -> str: ..."),
        says="plain value",
    ),
    passes(
        "unknown-output-field", "a declared field", committed=triage(TYPED.format("route: str"))
    ),
    passes(
        "unknown-output-field",
        "whatever an adapter returns",
        ADAPTED,
        committed=triage(TYPED.format("team: str")),
    ),
]
