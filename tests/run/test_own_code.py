"""Each arm runs its own version of every file, or else there is no verdict."""

import json
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from scaffolder.git.tree import File, Tree
from scaffolder.run.arms import PreparedArm
from scaffolder.run.checks.shared_code import compiled_from, why_code_is_shared
from scaffolder.store.cache import READS_KNOWN, Generation
from support.evals import prompts_sent
from support.repos import write
from support.sessions import experiment_of

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

PYTHON = "entry_point: shop.app:answer"
IGNORE = {".gitignore": "dist/\nnode_modules/\nmade/\nlocal.conf\n.env\n__pycache__/\n"}
# The prompt stays as it is, and the model is not asked: only the code sets the arms apart.
SAME_PROMPT = {"shop/prompt.txt": "old"}
LOCAL = ("openai/gpt-4o-mini-2024-07-18", "local/none")
OLD, NEW = "exports.answer = () => 'wrong';", "exports.answer = () => 'a0';"


def right(result):
    return [arm["numbers"]["right"]["value"] for arm in result["arms"].values()]


def doubts(result):
    return json.dumps(result["comparisons"]) if "shared-code" in json.dumps(result) else ""


@pytest.fixture
def make_app(make_eval):
    def make(way, committed, live, **more):
        shop = make_eval(count=1, files=IGNORE | committed, plan=[(PYTHON, way), LOCAL], **more)
        write(shop.root, SAME_PROMPT | live)
        return shop

    return make


@needs_node
@pytest.mark.parametrize(
    ("way", "output"),
    [("entry_point: main.js:answer", "dist/app.js"), ("command: npm start -s", "dist/bundle.js")],
)
def test_the_checkouts_compiled_output_gives_no_verdict_until_each_arm_builds(
    make_app, way, output
):
    committed = {
        "src/app.ts": OLD,
        "main.js": f"module.exports = require('./{output}');",
        "package.json": json.dumps(
            {"scripts": {"start": "node -p \"require('./main').answer()\""}}
        ),
    }
    shop = make_app(way, committed, {"src/app.ts": NEW, output: NEW})
    for _ in ("called", "cached"):
        said = shop.command(expect=3).stdout
        assert output in said and "prompts.build" in said
    shop.replan((way, f"{way}\n  build: mkdir dist && cp src/app.ts {output}"))
    assert right(shop.run()) == [0, 1]


@needs_node
def test_compiled_output_that_the_change_is_no_source_of_raises_no_doubt(make_app):
    committed = {
        "main.js": f"require('./made/client.js'); {OLD}",
        "ui/page.js": "",
        "README.md": "",
    }
    live = {"main.js": f"require('./made/client.js'); {NEW}", "ui/page.js": "1", "README.md": "1"}
    live |= {
        "made/client.js": "// See README.md, client.example.js",
        "client.example.js": "",
        "dist/page.js": "",
    }
    result = make_app("entry_point: main.js:answer", committed, live).run()
    assert (right(result), doubts(result)) == ([0, 1], "")


def test_a_python_app_is_built_in_each_arm(make_eval):
    app = "from made.inlined import TEXT\ndef answer(question): return ask(f'{TEXT} {question}')"
    build = """import os; os.makedirs("made", exist_ok=True)
open("made/inlined.py", "w").write(f"TEXT = {open('rules.baml').read()!r}  # rules.baml")"""
    shop = make_eval(app=app, count=2, files=IGNORE | {"rules.baml": "old", "build.py": build})
    live = {"rules.baml": "new", "made/inlined.py": "TEXT = 'new'  # rules.baml"}
    write(shop.root, SAME_PROMPT | live)
    assert "made/inlined.py" in shop.command(expect=3).stdout
    shop.replan((PYTHON, f"{PYTHON}\n  build: python build.py"))
    result = shop.run()
    assert (right(result), prompts_sent(result)) == ([0.5, 1], {"old": 2})
    assert (shop.root / "made/inlined.py").read_text() == live["made/inlined.py"]


@needs_node
@pytest.mark.parametrize("build", ["", "\n  build: cp rules/source.js rules/index.js"])
@pytest.mark.parametrize("wanted", ["file:rules", "workspace:*"])
def test_a_package_that_was_installed_as_a_copy_is_each_arms_own(make_app, wanted, build):
    source = "rules/source.js" if build else "rules/index.js"
    committed = {
        "package.json": json.dumps({"dependencies": {"@shop/rules": wanted}}),
        "rules/package.json": '{"name": "@shop/rules"}',
        source: f"require('peer'); {OLD}",
        "main.js": "module.exports = require('@shop/rules');",
    }
    store = "node_modules" if "file" in wanted else "node_modules/.pnpm/file+rules/node_modules"
    copy = {f"{store}/@shop/rules/index.js": NEW, f"{store}/peer/index.js": ""}
    live = {source: f"require('peer'); {NEW}", f"{store}/@shop/rules/package.json": "{}", **copy}
    shop = make_app(f"entry_point: main.js:answer{build}", committed, live)
    if "workspace" in wanted:
        (shop.root / "node_modules/@shop").mkdir()
        (shop.root / "node_modules/@shop/rules").symlink_to(shop.root / store / "@shop/rules")
    assert right(shop.run()) == [0, 1]
    assert {path: (shop.root / path).read_text() for path in copy} == copy


CHILD = """
import subprocess
def answer(question): return subprocess.check_output(["sh", "tool.sh"], text=True)
"""


@pytest.mark.parametrize("way", [PYTHON, "command: sh tool.sh"])
def test_a_variable_that_names_the_checkout_leads_to_each_arms_own_files(make_app, way):
    committed = {"tool.sh": 'cat "$SHOP_DATA/answer"', "data/answer": "wrong"}
    shop = make_app(way, committed, {"data/answer": "a0"}, app=CHILD)
    assert right(shop.run(env={"SHOP_DATA": str(shop.root / "data")})) == [0, 1]


@pytest.mark.parametrize("way", [PYTHON, "command: sh tool.sh"])
def test_a_child_that_finds_the_checkout_by_itself_gives_no_verdict(make_app, way):
    committed = {"tool.sh": 'cat "$(cat local.conf)/answer"', "data/answer": "wrong"}
    shop = make_app(way, committed, {"data/answer": "a0"}, app=CHILD)
    write(shop.root, {"local.conf": str(shop.root / "data")})
    assert "local.conf" in shop.command(expect=3).stdout
    write(shop.root, {"local.conf": "data"})
    assert right(shop.run()) == [0, 1]


def test_a_command_imports_its_arms_package_although_the_checkout_is_installed(make_app, tmp_path):
    committed = {"pyproject.toml": "", "src/router/__main__.py": "print('wrong')"}
    committed["src/router/__init__.py"] = ""
    way = f"command: {sys.executable} -m router"
    shop = make_app(way, committed, {"src/router/__main__.py": "print('a0')"})
    assert right(shop.run()) == [0, 1]


def test_a_program_that_is_linked_to_the_checkout_is_refused(make_app, tmp_path_factory):
    shop, programs = (
        make_app("command: cat", {"bin/route": "echo"}, {}),
        tmp_path_factory.mktemp("b"),
    )
    (shop.root / "bin/route").chmod(0o755)
    (programs / "route").symlink_to(shop.root / "bin/route")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{shop.root}/bin:{os.environ['PATH']}")
        shop.replan(("command: cat", "command: route"))
    said = shop.command(env={"PATH": f"{programs}:{os.environ['PATH']}"}, expect=2).stderr
    assert "every arm would run the checkout's own" in said


def test_what_a_child_writes_to_an_ignored_file_stays_in_its_arm(make_app):
    tool = "[ -s local.conf ] || cat data/answer > local.conf; cat local.conf"
    shop = make_app(PYTHON, {"tool.sh": tool, "data/answer": "wrong"}, {}, app=CHILD)
    write(shop.root, {"data/answer": "a0", "local.conf": ""})
    assert (right(shop.run()), (shop.root / "local.conf").read_text()) == ([0, 1], "")


NATIVE = """
import ctypes
libc = ctypes.CDLL(None)
def read(path):
    text = ctypes.create_string_buffer(100)
    libc.read(libc.open(path, os.O_RDONLY), text, 99)
    return text.value
"""


@pytest.mark.parametrize(
    "writes",
    [
        "libc.write(libc.open(b'local.conf', os.O_WRONLY), read(b'data/answer'), 2)",
        "os.system('cat data/answer > local.conf')",
    ],
)
def test_what_an_import_writes_unseen_to_an_ignored_file_stays_in_its_arm(make_app, writes):
    app = f"{NATIVE}{writes}\ndef answer(question): return read(b'local.conf').decode()"
    shop = make_app(PYTHON, {"data/answer": "no"}, {"data/answer": "a0", "local.conf": ""}, app=app)
    assert (right(shop.run()), (shop.root / "local.conf").read_text()) == ([0, 1], "")


def test_arms_run_again_when_an_ignored_file_that_native_code_read_has_changed(make_app):
    app = f"{NATIVE}def answer(question): return read(b'made/index').decode()"
    shop = make_app(PYTHON, {}, {"made/index": "wrong", "made/other": ""}, app=app)
    assert right(shop.run()) == [0, 0]
    write(shop.root, {"made/other": "unread"})
    assert "runs again" not in shop.run()["said"]
    write(shop.root, {"made/index": "a0"})
    result = shop.run()
    assert right(result) == [1, 1]
    assert "made/index changed" in result["said"]


def test_an_ignored_file_that_changes_after_it_was_copied_gives_no_verdict(make_app, server):
    app = f"{NATIVE}def answer(question): return ask(question) and read(b'made/index').decode()"
    shop = make_app(PYTHON, {}, {"made/index": "wrong"}, app=app)
    usual = server.respond
    server.respond = lambda request: write(shop.root, {"made/index": "a0"}) or "done"
    assert "made/index changed" in shop.command(expect=3).stdout
    server.respond = usual
    assert right(shop.run()) == [1, 1]


CLIENT = {"src/generated/client.js": "// Generated from schema.prisma"}


@pytest.mark.parametrize(
    ("opened", "ignored", "changed", "is_shared"),
    [
        ("main.py", {"config.py": ""}, "web/config.ts", False),
        ("main.py", {"local_settings.py": "STOCK = 'stock.csv'"}, "stock.csv", False),
        ("main.py", {"made/client.py": "# __init__.py, my_rules.baml"}, "web/__init__.py", False),
        ("main.py", {"made/client.py": "# __init__.py, my_rules.baml"}, "rules.baml", False),
        ("main.py", {"rules_gen.py": "# Generated from rules.baml"}, "rules.baml", True),
        ("main.py", {"orders_pb2.py": ""}, "proto/orders.proto", True),
        ("main.py", {"rank.cpython-312.so": ""}, "rank.pyx", True),
        ("run.sh", {"lib/fast.so": ""}, "web/page.ts", False),
        ("run.sh", {"target/app.jar": ""}, "src/Router.java", True),
        ("src/route.ts", CLIENT, "src/Button.tsx", False),
        ("src/route.ts", CLIENT, "src/worker.go", False),
        ("src/route.ts", CLIENT, "schema.prisma", True),
        ("main.js", {"dist/bundle.js": ""}, "eslint.config.mjs", False),
        ("main.js", {"dist/bundle.js": ""}, "src/Page.tsx", True),
    ],
)
def test_only_what_can_be_made_of_a_changed_file_stands_in_for_it(
    tmp_path, opened, ignored, changed, is_shared
):
    write(tmp_path, ignored)
    tree = Tree(root=tmp_path, commit="", files=dict.fromkeys([opened, changed]), origins={})
    tracked = None if opened.endswith(".py") else [opened]
    assert any(compiled_from(tree, [changed], ignored, tracked)) == is_shared


@pytest.mark.parametrize("reader", [None, "baseline", "candidate"])
def test_a_changed_file_that_either_arm_opened_was_not_taken_from_the_checkout(tmp_path, reader):
    """Only one arm can open a file that the change adds or removes."""
    write(tmp_path, {"rules_gen.py": "# Generated from rules.baml"})

    def arm(name):
        files = {"main.py": File("100644", "same")}
        files |= {"rules.baml": File("100644", name)} if reader in (None, name) else {}
        opened = ["main.py", "rules_gen.py", *["rules.baml"] * (name == reader)]
        seen = Generation({}, {f"own file:{path}": "" for path in opened}, facts={READS_KNOWN})
        tree = Tree(root=tmp_path, commit="", files=files, origins={})
        caller = SimpleNamespace(routes=set())
        return PreparedArm(SimpleNamespace(name=name), tree, None, {}, [], seen, caller, [], False)

    session = SimpleNamespace(experiment=experiment_of(), source=SimpleNamespace(app_files=()))
    why = why_code_is_shared(session, arm("baseline"), arm("candidate"))
    assert bool(why) == (reader is None)
