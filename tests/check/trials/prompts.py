import shutil

from check.harness import APP, CANDIDATE, fails, passes
from support.repos import git

PROMPT = "router/routes.md"
SAME = {PROMPT: APP[PROMPT]}
LIBRARIES = '[project]\nname = "router"\nversion = "{}"\ndependencies = ["openai>={}"]\n'
UPGRADE = {"committed": {"requirements.txt": "a==1"}, "app": {"requirements.txt": "a==2"}}


def variant(text):
    return {"prompts.variants.terse": text}


def edit(old, new="Be brief."):
    return variant(f"{{file: {PROMPT}, old: {old}, new: {new}}}")


def remove_git(root):
    shutil.rmtree(root / ".git")


def make_shallow(root):
    (root / ".git/shallow").write_text(git(root, "rev-parse", "HEAD") + "\n")


def add_unfetched_submodule(root):
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(root, "commit", "--quiet", "--message", "Add a submodule")
    git(root, "rm", "--quiet", "--cached", "vendor")


TRIALS = [
    fails("no-repository", "a plain folder", then=remove_git, says="git init"),
    fails("no-repository", "a wrong path", {"prompts.repo": "../nowhere"}, at="../nowhere"),
    passes("no-repository", "a path to the root", {"prompts.repo": "../.."}),
    fails("unknown-ref", "a typo", {"prompts.baseline": "mian"}, at="mian", says="`main`"),
    fails(
        "unknown-ref",
        "a shallow clone",
        {"prompts.baseline": "v1"},
        then=make_shallow,
        says="shallow",
    ),
    fails(
        "unknown-ref",
        "a candidate once, whatever the variants",
        {"prompts.candidate": "next"} | edit("choice"),
        at="next",
    ),
    fails("unknown-ref", "an option", {"prompts.baseline": "--output=x"}),
    passes("unknown-ref", "a relative ref", {"prompts.baseline": "HEAD~0"}),
    fails("arm-unreadable", "an unfetched submodule", then=add_unfetched_submodule, says="vendor"),
    passes(
        "arm-unreadable",
        "a submodule that is left out",
        {"prompts.paths": "[router]"},
        then=add_unfetched_submodule,
    ),
    fails(
        "prompt-file-missing",
        "a bare name",
        {"prompts.files": "[routes.md]"},
        at="routes.md",
        says=PROMPT,
    ),
    fails("prompt-file-missing", "a folder", {"prompts.files": "[router]"}, says="each file"),
    fails(
        "prompt-file-missing",
        "an ignored file",
        {"prompts.files": "[local.md]"},
        app={".gitignore": "local.md", "local.md": "x"},
        says="ignores",
    ),
    fails(
        "prompt-file-missing",
        "a file beside an unknown ref",
        {"prompts.files": "[x.md]", "prompts.baseline": "mian"},
        also=["unknown-ref"],
    ),
    fails(
        "prompt-file-missing",
        "a file once, though a variant edits it",
        {"prompts.files": "[x.md]"} | variant("{file: x.md, old: a, new: b}"),
    ),
    fails(
        "prompt-file-missing",
        "the optimiser's file",
        {"prompts.optimize": "{file: x.md}"},
        also=["optimize-needs-splits"],
        at="x.md",
    ),
    passes("prompt-file-missing", "a file that the change deletes", app={PROMPT: None}),
    passes(
        "prompt-file-missing",
        "a file that the change adds",
        {"prompts.files": "[./new.md]"},
        app={"new.md": "x"},
    ),
    fails("variant-misfit", "old text that is absent", edit("lost cards"), at="lost cards"),
    fails("variant-misfit", "old text found twice", edit("card"), says="more than once"),
    fails("variant-misfit", "no change", edit("choice", "choice"), says="the same"),
    fails(
        "variant-misfit", "no replacement", variant(f"{{file: {PROMPT}, from: x.md}}"), at="x.md"
    ),
    fails("variant-misfit", "no such file", variant("{file: x.md, old: a, new: b}"), at="x.md"),
    passes("variant-misfit", "one match", edit("Explain your choice.")),
    fails(
        "app-path-missing",
        "an interpreter",
        {"prompts.python": "env/bin/python"},
        at="env/bin/python",
    ),
    fails("app-path-missing", "an import root", {"prompts.import_roots": "[src]"}, at="src"),
    fails("app-path-missing", "a path", {"prompts.paths": "[router, shared]"}, at="shared"),
    passes(
        "app-path-missing",
        "patterns",
        {"prompts.paths": "['router/*.py']", "prompts.import_roots": "[./]"},
    ),
    fails(
        "import-roots-ambiguous",
        "two services",
        {"prompts.entry_point": "main:run"},
        committed={f"{name}/main.py": "def run(message): ..." for name in "ab"},
    ),
    passes(
        "import-roots-ambiguous", "a copy among the tests", committed={"tests/router/triage.py": ""}
    ),
    fails("arms-identical", "no change", app=SAME, at="main"),
    fails(
        "arms-identical",
        "a variant that changes nothing",
        variant(f"{{file: {PROMPT}, from: same.md}}"),
        files={"same.md": CANDIDATE[PROMPT]},
        at="terse",
    ),
    passes("arms-identical", "a change made by a variant alone", edit("choice"), app=SAME),
    passes("arms-identical", "a variant with a variable", variant("{env: {STYLE: terse}}")),
    fails(
        "prompt-unchanged", "a change elsewhere", app=SAME | {"router/x.py": ""}, says="router/x.py"
    ),
    passes(
        "prompt-unchanged", "one of two changed", {"prompts.files": f"[{PROMPT}, router/llm.py]"}
    ),
    passes("prompt-unchanged", "identical arms, which have their own rule", app=SAME),
    fails("prompt-copied", "the baseline's text", files={"old.txt": APP[PROMPT]}, at="old.txt:1"),
    fails(
        "prompt-copied",
        "a prompt pasted in code",
        files={"adapter.py": f'P = """{CANDIDATE[PROMPT]}"""'},
    ),
    passes(
        "prompt-copied",
        "a variant's file",
        variant(f"{{file: {PROMPT}, from: old.md}}"),
        files={"old.md": APP[PROMPT]},
    ),
    fails("dependencies-differ", "a new pin", app={"requirements.txt": "openai==2.0\n"}),
    fails("dependencies-differ", "a shared upgrade", {"prompts.environment": "shared"}, **UPGRADE),
    passes("dependencies-differ", "a pinned upgrade", **UPGRADE),
    passes("libraries-not-pinned", "a pinned upgrade", **UPGRADE),
    passes(
        "prompt-unchanged",
        "an upgrade",
        committed=UPGRADE["committed"] | {PROMPT: "Route."},
        app=UPGRADE["app"],
    ),
    fails(
        "libraries-not-pinned",
        "a new range",
        committed={"pyproject.toml": LIBRARIES.format(1, 1)},
        app={"pyproject.toml": LIBRARIES.format(1, 2)},
    ),
    passes(
        "dependencies-differ",
        "a release, comments and tools",
        committed={"pyproject.toml": LIBRARIES.format(1, 1), "requirements.txt": "a\nb\n"},
        app={
            "pyproject.toml": LIBRARIES.format(2, 1),
            "requirements.txt": "b  # why\na\n",
            "requirements-dev.txt": "ruff",
        },
    ),
]
