"""Node follows links to their real paths, so each layout is tried with Node itself."""

import os
import shutil
import subprocess

import pytest

from scaffolder.experiment import Arm
from scaffolder.git import ignored
from scaffolder.git.snapshots import snapshot
from support.repos import commit, git, write

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")

PROMPT = "packages/prompts/index.js"
PASS_ON = "module.exports = require('@acme/prompts')"
STORE = "node_modules/.pnpm/plugin@1/node_modules"
LAYOUTS = {
    "npm": (
        {"node_modules/plugin/index.js": PASS_ON},
        {"node_modules/@acme/prompts": "../../packages/prompts"},
    ),
    "nested": (
        {"packages/app/node_modules/plugin/index.js": PASS_ON},
        {"node_modules/@acme/prompts": "../../packages/prompts"},
    ),
    "absolute": (
        {"node_modules/plugin/index.js": PASS_ON},
        {"node_modules/@acme/prompts": "{root}/packages/prompts"},
    ),
    "pnpm": (
        {f"{STORE}/plugin/index.js": PASS_ON},
        {
            f"{STORE}/@acme/prompts": "../../../../../packages/prompts",
            "packages/app/node_modules/plugin": f"../../../{STORE}/plugin",
            "packages/app/node_modules/@acme/prompts": "../../../prompts",
        },
    ),
}


def install(root, layout="npm"):
    files, links = LAYOUTS[layout]
    cli = "#!/usr/bin/env node\nconsole.log(require('.'))"
    write(root, {"packages/prompts/cli.js": cli, "packages/app/package.json": "{}"})
    (root / "packages/prompts/cli.js").chmod(0o755)
    commit(root, {PROMPT: "module.exports = 'old'", ".gitignore": "node_modules/\n"})
    write(root, files | {PROMPT: "module.exports = 'new'"})
    for link, target in links.items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(target.format(root=root))


def run(folder, *command):
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def loaded(folder, *names):
    return run(folder / "packages/app", "node", "-p", f"{list(names)}.map(require).join(' ')")


@pytest.fixture
def build_in(source_of):
    def take(root, ref=None):
        source = source_of(root)
        return snapshot(source, source.tree(Arm("arm", ref=ref)), for_build=True)

    return take


@needs_node
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_arm_loads_its_own_workspace_package(root, snapshot_of, build_in, layout):
    install(root, layout)
    for take in (snapshot_of, build_in):
        with take(root, "main") as old, take(root) as new:
            names = "@acme/prompts", "plugin"
            assert (loaded(old, *names), loaded(new, *names)) == ("old old", "new new")
            assert git(old, "status", "--porcelain") == ""


@needs_node
def test_a_workspace_command_and_an_ignored_script_run_the_arms_code(root, snapshot_of):
    install(root)
    write(root, {".git/info/exclude": "local.js", "packages/app/local.js": PASS_ON})
    (root / "node_modules/.bin").mkdir()
    (root / "node_modules/.bin/prompt").symlink_to("../@acme/prompts/cli.js")
    with snapshot_of(root, "main") as folder:
        assert run(folder, "node_modules/.bin/prompt") == loaded(folder, "./local.js") == "old"


def test_packages_are_copied_where_hard_links_fail(root, snapshot_of, monkeypatch):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    install(root)
    monkeypatch.setattr(os, "link", refuse)
    with snapshot_of(root) as folder:
        assert (folder / "node_modules/plugin/index.js").read_text() == PASS_ON


@pytest.mark.parametrize("for_build", [False, True])
def test_packages_follow_a_reinstall_and_lose_what_the_app_added(
    root, snapshot_of, build_in, contents, for_build
):
    take = build_in if for_build else snapshot_of
    install(root)
    write(root, {"node_modules/gone/index.js": "", "node_modules/.cache/old": ""})
    with take(root) as folder:
        write(folder, {"node_modules/plugin/added.js": ""})
    shutil.rmtree(root / "node_modules/gone")
    write(root, {"node_modules/next": "updated"})
    (root / "node_modules/next").replace(root / "node_modules/plugin/index.js")
    with take(root) as folder:
        assert contents(folder / "node_modules") == {
            "@acme/prompts": "../../packages/prompts",
            "plugin/index.js": b"updated",
        }


def test_packages_with_no_link_to_the_checkout_cost_one_link(root, snapshot_of):
    write(root, {".git/info/exclude": "node_modules", "node_modules/a/index.js": ""})
    (root / "node_modules/b").symlink_to("a")
    with snapshot_of(root) as folder:
        assert (folder / "node_modules").is_symlink()


def test_a_link_in_a_huge_folder_leads_into_the_snapshot(root, snapshot_of, monkeypatch):
    monkeypatch.setattr(ignored, "MOST_LINKS", 1)
    write(root, {".git/info/exclude": "data", "data/a": "", "router/routes.md": "new"})
    (root / "data/prompt").symlink_to("../router/routes.md")
    with snapshot_of(root, "main") as folder:
        assert (folder / "data/prompt").read_text() == "old prompt\n"


def test_a_build_that_overwrites_everything_reaches_no_one_else(
    root, build_in, contents, monkeypatch
):
    monkeypatch.setattr(ignored, "MOST_LINKS", 2)
    install(root)
    files = [".env", "cache/a", *(f"data/{n}" for n in range(3))]
    write(root, {".git/info/exclude": "*"} | dict.fromkeys(files, "the user's"))
    before = contents(root, with_git=True)
    with build_in(root, "main") as old, build_in(root) as new:
        clean, other = contents(old), contents(new)
        for name in [*files, "node_modules/plugin/index.js", "node_modules/@acme/prompts/index.js"]:
            with (old / name).open("r+") as file:
                file.write("built")
        assert (contents(root, with_git=True), contents(new)) == (before, other)
    with build_in(root, "main") as again:
        assert contents(again) == clean


def test_a_build_starts_without_the_checkouts_output(root, build_in, contents):
    commit(root, {"lib/source.ts": ""})
    stale = ["dist/a.js", "router/lib/a.js", ".next/a", "tsconfig.tsbuildinfo", "made/routes.md"]
    kept = ["lib/.env", "prompts.compiled", "node_modules/a/dist/index.js"]
    write(root, {".git/info/exclude": "*\n!lib/\n/router/lib/"} | dict.fromkeys(stale + kept, ""))
    with build_in(root, "main") as folder:
        assert set(contents(folder)) & {*stale, *kept} == set(kept)
        # So `make` builds it again.
        times = [(folder / name).stat().st_mtime for name in (kept[1], "router/routes.md")]
        assert times == sorted(times)


def test_private_copies_take_the_apps_writes_and_are_made_once(
    root, source_of, contents, monkeypatch, request
):
    monkeypatch.setattr(ignored, "MOST_LINKS", 2)
    written = ["cache.json", "many/0", "many/new", "node_modules/.cache/answers"]
    kept = ["dist/app.bin", "many/1", "many/2", "node_modules/a/index.js", ".env"]
    ignore = "cache.json\nmany\ndist\nnode_modules\nweights\n.env"
    write(root, dict.fromkeys([*written[:2], written[3], *kept], "mine"))
    write(root, {".git/info/exclude": ignore, "weights": "w" * 200_000})
    source, before, made = source_of(root), contents(root), []
    for _ in range(2):
        with snapshot(source, source.tree(Arm("arm")), most_copied=200_000) as folder:
            assert {(folder / path).read_text() for path in [*written[:2], *kept]} == {"mine"}
            assert not (folder / "many/new").exists()
            assert (folder / "weights").is_symlink() and (folder / ".env").is_symlink()
            made.append([(folder / path).stat().st_ino for path in kept])
            for path in kept:  # While it is open, no new file can get its number.
                request.addfinalizer((folder / path).open().close)
            write(folder, dict.fromkeys(written, "the app's"))
    assert contents(root) == before and made[0] == made[1]
