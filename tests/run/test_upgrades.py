"""An upgrade from start to verdict, with wheels and tarballs made here."""

import json
import shutil

import pytest

from support.evals import Eval, new_is_better
from support.libraries import offline, tarball, tool, wheel
from support.repos import write
from support.server import ModelServer

APP = """
import kit

def answer(question):
    return kit.read(ask(kit.send(f"{PROMPT} {question}")))
"""
RELEASES = {
    "1.0": "send = read = str",
    "1.1": "send = read = str  # Tidied.",
    "2.0": "send, read = str, str.upper",
    "3.0": "send, read = (lambda text: text.replace('new', 'old')), str",
}
NODE_APP = """
import { read } from "@shop/reader";
export async function answer({ question }) {
  const messages = [{ role: "user", content: `new ${question}` }];
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    body: JSON.stringify({ model: "gpt-4o-mini-2024-07-18", messages }),
  });
  return read((await reply.json()).choices[0].message.content);
}
"""


@pytest.fixture
def server():
    with ModelServer(new_is_better) as running:
        yield running


def outcome(result):
    scores = [arm["numbers"]["right"]["numerator"] for arm in result["arms"].values()]
    return result["comparisons"]["candidate"]["verdict"], scores


def test_an_upgrade_that_changes_what_is_read_or_sent_is_measured(tmp_path, server):
    for version, code in RELEASES.items():
        wheel(tmp_path / "index", "kit", version, code)
    files = {"requirements.txt": "kit==1.0", "shop/prompt.txt": "new"}
    shop = Eval(tmp_path / "app", server, app=APP, files=files)
    shop.env |= offline(tmp_path / "index")

    def upgraded(version, expect):
        write(shop.root, {"requirements.txt": f"kit=={version}"})
        return shop.run(expect=expect)

    result = upgraded("2.0", expect=1)
    assert (outcome(result), len(result["sent"])) == (("worse", [20, 0]), 20)
    assert "`kit` 1.0 to 2.0" in str(result["notes"])
    assert "Installing" not in shop.run(expect=1)["said"]
    assert outcome(upgraded("3.0", expect=1)) == ("worse", [20, 10])

    shop.replan(("[shop/prompt.txt]", "[requirements.txt]"))
    result = upgraded("1.1", expect=0)
    assert (outcome(result), result["sent"]) == (("inside_noise", [20, 20]), [])
    shop.command("--check", expect=0)

    before = len(server.requests)
    for pins, says in (("kit==9.0", "cannot install"), ("", "this version's requirements.txt")):
        write(shop.root, {"requirements.txt": pins})
        said = shop.command(expect=2).stderr
        assert says in said
        assert "`environment: shared`" in said
    assert len(server.requests) == before


def test_with_shared_libraries_an_upgrade_is_not_called_unchanged(tmp_path, server):
    files = {"requirements.txt": "kit>=1", "shop/prompt.txt": "new"}
    plan = [("  baseline: main", "  baseline: main\n  environment: shared")]
    shop = Eval(tmp_path, server, count=2, files=files, plan=plan)
    write(tmp_path, {"requirements.txt": "kit>=2"})
    result = shop.run(expect=0)
    assert outcome(result) == ("inside_noise", [2, 2])
    assert "was not measured" in str(result["notes"])


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_each_arm_of_a_node_workspace_has_its_own_packages(tmp_path, server):
    root, variables = tmp_path / "app", offline(tmp_path / "npm")
    reader = {"name": "@shop/reader", "type": "module", "main": "index.js"}
    files = {
        ".gitignore": "node_modules\n",
        "reader/package.json": json.dumps(reader),
        "reader/index.js": 'export { read } from "kit";',
        "shop/app.mjs": NODE_APP,
        "shop/prompt.txt": "new",
    }

    def install(version, read):
        package = tarball(root / "vendor", "kit", version, f"export const read = {read};")
        tool(root, variables, "npm", "install", package)

    write(root, files | {"package.json": json.dumps({"name": "shop", "workspaces": ["reader"]})})
    install("1.0.0", "(text) => text")
    shop = Eval(root, server, files=files, plan=[("shop.app:", "shop/app.mjs:")])
    shop.env |= variables
    install("2.0.0", "(text) => text.toUpperCase()")
    result = shop.run(expect=1)
    assert outcome(result) == ("worse", [20, 0])
    assert "`kit` 1.0.0 to 2.0.0" in str(result["notes"])

    mended = 'import * as kit from "kit";\nexport const read = (x) => kit.read(x).toLowerCase();'
    write(root, {"reader/index.js": mended})
    assert outcome(shop.run(expect=0)) == ("inside_noise", [20, 20])


def test_an_sdks_move_to_fetch_makes_no_request_new(tmp_path, server):
    app = """
    import json, urllib.request

    def answer(question):
        messages = [{"role": "user", "content": question}]
        body = {"model": "gpt-4o-mini-2024-07-18", "messages": messages}
        headers = {"accept-language": "*", "sec-fetch-mode": "cors"} if PROMPT == "new" else {}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    """
    shop = Eval(tmp_path, server, count=3, app=app, plan=[("shop/prompt.txt", "shop/app.py")])
    assert len(shop.run()["sent"]) == 3
