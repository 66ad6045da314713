"""Each trap is first shown to catch the naive way: the old files in a folder on `sys.path`."""

import os
import py_compile
import subprocess
import sys

import pytest

from scaffolder.errors import ScaffoldError
from support.repos import write
from support.workers import Checkout, dist_info, oldest_python, virtual_environment

OLD, NEW = "PROMPT = 'old'", "PROMPT = 'new'"
FINDER = """
    import importlib.util, sys
    class Finder:
        def find_spec(self, name, path=None, target=None):
            if name == {name!r}:
                return importlib.util.spec_from_file_location(name, {folder!r} + "/__init__.py")
    sys.meta_path.insert({place}, Finder())
"""


def entry(module):
    return f"def run(x):\n    from {module} import PROMPT\n    return PROMPT"


def naive(checkout, python=sys.executable, env=None, module="app"):
    script = (
        f"import sys; sys.path[0] = {str(checkout.snapshot)!r}; import {module};"
        f"print({module}.run(None))"
    )
    done = subprocess.run(
        [python, "-c", script], cwd=checkout.live, env=env, capture_output=True, text=True
    )
    return done.stdout.strip() or done.stderr


def install(checkout, how, project, root, package):
    """Install one of the live checkout's packages in a `.venv` there. Returns launch settings."""
    python, site = virtual_environment(checkout.live / ".venv")
    source, folder = checkout.live / project, checkout.live / root
    if how == "PYTHONPATH":
        return {"python": python, "env": {"PYTHONPATH": str(folder)}}
    if how == "pth":
        files = {"app.pth": str(folder)}
    elif how == "link":
        files = {}
        (site / package).symlink_to(folder / package)
    elif how.endswith("finder"):
        place = 0 if how == "first finder" else 99
        finder = FINDER.format(name=package, folder=str(folder / package), place=place)
        files = {"app.pth": "import app_finder", "app_finder.py": finder}
    else:
        files = {str(f.relative_to(folder)): f.read_text() for f in (folder / package).rglob("*.*")}
    origin = None if how == "wheel" else source
    write(site, files | dist_info("shared", origin, editable=how not in COPIES, files=files))
    return {"python": python, "env": {}}


COPIES = ["copy", "wheel"]
INSTALLS = ["pth", "finder", "first finder", "link", "PYTHONPATH", *COPIES]


@pytest.mark.parametrize("how", INSTALLS)
def test_a_src_layout_runs_the_snapshot(tmp_path, how):
    old = {"src/bot/__init__.py": entry("bot.prompt"), "src/bot/prompt.py": OLD}
    checkout = Checkout(tmp_path, old=old, new={"src/bot/prompt.py": NEW})
    settings = install(checkout, how, ".", "src", "bot")
    assert naive(checkout, module="bot", **settings) == "new"
    with checkout.session("src", entry_point="bot:run", **settings) as worker:
        assert worker.outputs(1) == ["old"]


def test_an_editable_finder_does_not_win_over_a_flat_snapshot(tmp_path):
    old = {"bot/__init__.py": entry("bot.prompt"), "bot/prompt.py": OLD}
    checkout = Checkout(tmp_path, old=old, new={"bot/prompt.py": NEW})
    settings = install(checkout, "first finder", ".", ".", "bot")
    assert naive(checkout, module="bot", **settings) == "new"
    with checkout.session(entry_point="bot:run", **settings) as worker:
        assert worker.outputs(1) == ["old"]


def monorepo(tmp_path, app, old, new):
    project = {"app.py": app, "libs/a/pyproject.toml": '[project]\nname = "Shared"'}
    old, new = ({f"libs/a/src/{name}": text for name, text in each.items()} for each in (old, new))
    return Checkout(tmp_path, old=project | old, new=new)


@pytest.mark.parametrize("how", INSTALLS)
def test_a_sibling_package_outside_the_import_roots_comes_from_the_snapshot(tmp_path, how):
    old, new = {"shared/__init__.py": OLD}, {"shared/__init__.py": NEW}
    checkout = monorepo(tmp_path, entry("shared"), old, new)
    settings = install(checkout, how, "libs/a", "libs/a/src", "shared")
    assert naive(checkout, **settings) == "new"
    with checkout.session(**settings) as worker:
        assert worker.outputs(1) == ["old"]


@pytest.mark.parametrize("how", ["pth", "finder", "PYTHONPATH", "copy"])
def test_a_python_subprocess_gets_the_snapshot_too(tmp_path, how):
    app = """
        import subprocess, sys
        def run(x):
            script = "import shared; print(shared.PROMPT, end='')"
            return subprocess.check_output([sys.executable, "-c", script], cwd="/", text=True)
    """
    checkout = monorepo(tmp_path, app, {"shared/__init__.py": OLD}, {"shared/__init__.py": NEW})
    settings = install(checkout, how, "libs/a", "libs/a/src", "shared")
    assert naive(checkout, **settings) == "new"
    with checkout.session(**settings) as worker:
        assert worker.outputs(1) == ["old"]


@pytest.mark.parametrize("how", ["pth", "link", "copy"])
def test_a_namespace_package_joins_the_snapshot_with_third_parties(tmp_path, how):
    app = "import other.library\n" + entry("acme.prompt")
    checkout = monorepo(tmp_path, app, {"acme/prompt.py": OLD}, {"acme/prompt.py": NEW})
    settings = install(checkout, how, "libs/a", "libs/a/src", "acme")
    site = next(checkout.live.glob(".venv/lib/*/site-packages"))
    write(site, {"other/library.py": "import acme.theirs", "more.pth": "more"})
    write(site, {"more/acme/theirs.py": ""})
    assert naive(checkout, **settings) == "new"
    with checkout.session(**settings) as worker:
        assert worker.outputs(1) == ["old"]


@pytest.mark.parametrize(
    ("how", "file"),
    [(how, "shared/__init__.py") for how in INSTALLS]
    + [(how, "shared/added.py") for how in ("pth", "copy")],
)
def test_a_module_that_the_baseline_lacks_does_not_leak_into_it(tmp_path, how, file):
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    app = f"try:\n    from {module} import PROMPT\nexcept ImportError:\n    {OLD}\n"
    checkout = monorepo(tmp_path, app + "def run(x): return PROMPT", {"a.py": ""}, {file: NEW})
    settings = install(checkout, how, "libs/a", "libs/a/src", "shared")
    assert naive(checkout, **settings) == "new"
    with checkout.session(**settings) as worker:
        assert worker.outputs(1) == ["old"]


def test_an_environment_that_points_at_another_clone_is_redirected(tmp_path):
    checkout = monorepo(tmp_path, entry("shared"), {"shared/__init__.py": OLD}, {})
    write(tmp_path, {"clone/libs/a/src/shared/__init__.py": NEW})
    python, site = virtual_environment(tmp_path / "venv")
    project = tmp_path / "clone/libs/a"
    write(site, {"a.pth": f"{project}/src"} | dist_info("shared", project, editable=True))
    assert naive(checkout, python) == "new"
    with checkout.session(python=python) as worker:
        assert worker.outputs(1) == ["old"]


def test_a_fixed_path_put_on_sys_path_is_redirected(tmp_path):
    app = f"import sys; sys.path.insert(0, '{tmp_path}/live/lib')\n{entry('prompt')}"
    checkout = Checkout(
        tmp_path, old={"app.py": app, "lib/prompt.py": OLD}, new={"lib/prompt.py": NEW}
    )
    assert naive(checkout) == "new"
    with checkout.session(python=oldest_python()) as worker:
        assert worker.outputs(1) == ["old"]


def with_prompt(tmp_path, app):
    return Checkout(tmp_path, old={"app.py": app, "prompt.md": "old"}, new={"prompt.md": "new"})


def test_a_prompt_opened_from_the_working_folder_is_the_snapshots(tmp_path):
    checkout = with_prompt(tmp_path, "def run(x): return open('prompt.md').read()")
    assert naive(checkout) == "new"
    with checkout.session() as worker:
        assert worker.outputs(1) == ["old"]


def test_two_arms_do_not_share_modules(tmp_path):
    old = {"app.py": entry("prompt"), "prompt.py": OLD}
    before = Checkout(tmp_path / "a", old=old, new={})
    after = Checkout(tmp_path / "b", old=old | {"prompt.py": NEW}, new={})
    script = (
        f"import sys\nfor arm in {[str(after.snapshot), str(before.snapshot)]}:\n"
        "    sys.path.insert(0, arm); import app; print(app.run(1))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"new", b"new"]
    with after.session() as candidate, before.session() as baseline:
        assert candidate.outputs(1) + baseline.outputs(1) == ["new", "old"]


@pytest.mark.parametrize(
    "read",
    [
        "open(LIVE + '/prompt.md').read()",
        "pathlib.Path(LIVE, 'evals', '..', 'prompt.md').read_text()",
        "os.read(os.open(os.fsencode(LIVE + '/prompt.md'), os.O_RDONLY), 9).decode()",
        "os.chdir(LIVE) or open('prompt.md').read()",
        "subprocess.check_output(f'cat {LIVE}/prompt.md', shell=True, text=True)",
        "os.symlink(LIVE + '/prompt.md', f'link{x}') or open(f'link{x}').read()",
    ],
)
def test_a_live_file_stops_the_run_even_if_the_app_hides_errors(tmp_path, read):
    app = f"""
        import os, pathlib, subprocess
        LIVE = "{tmp_path}/live"
        def run(x):
            try:
                return "fine" if x == "stay" else {read}
            except BaseException:
                return "fallback"
    """
    checkout = with_prompt(tmp_path, app)
    assert naive(checkout) == "new"
    with checkout.session() as worker:
        assert worker.outputs("stay") == ["fine"]
        with pytest.raises(ScaffoldError, match=r"baseline: opened prompt\.md from the live"):
            worker.ask("stray")
    assert sum(len(batch.answers) for batch in worker.batches) == 1
    assert worker.inbox.empty()


def test_an_ignored_module_that_resolves_its_own_path_stays_in_the_snapshot(tmp_path):
    checkout = with_prompt(tmp_path, "from local import PROMPT\ndef run(x): return PROMPT")
    local = """
        from pathlib import Path
        PROMPT = Path(__file__).resolve().with_name("prompt.md").read_text()
    """
    checkout.ignore({"local.py": local})
    assert naive(checkout) == "new"
    with checkout.session() as worker:
        assert worker.outputs(1) == ["old"]


def test_a_live_module_loaded_by_path_is_caught_through_its_bytecode(tmp_path):
    app = f"""
        from importlib.machinery import SourceFileLoader
        def run(x):
            SourceFileLoader("prompt", "{tmp_path}/live/prompt.py").get_code("prompt")
    """
    checkout = Checkout(tmp_path, old={"app.py": app, "prompt.py": OLD}, new={"prompt.py": NEW})
    py_compile.compile(checkout.live / "prompt.py")
    with checkout.session() as worker, pytest.raises(ScaffoldError, match=r"opened prompt\.py"):
        worker.ask(1)


def test_a_data_file_of_an_installed_copy_stops_the_run(tmp_path):
    app = """
        import sysconfig
        def run(x): return open(sysconfig.get_path("purelib") + "/shared/prompt.md").read()
    """
    old = {"shared/__init__.py": "", "shared/prompt.md": "old"}
    checkout = monorepo(tmp_path, app, old, {"shared/prompt.md": "new"})
    settings = install(checkout, "copy", "libs/a", "libs/a/src", "shared")
    assert naive(checkout, **settings) == "new"
    with (
        checkout.session(**settings) as worker,
        pytest.raises(ScaffoldError, match=r"shared/prompt\.md from an installed copy"),
    ):
        worker.ask(1)


def test_a_module_imported_while_python_starts_is_caught(tmp_path):
    checkout = Checkout(tmp_path, old={"app.py": entry("prompt"), "prompt.py": OLD}, new={})
    python, site = virtual_environment(tmp_path / "venv")
    write(site, {"a.pth": f"{checkout.live}\nimport prompt"})
    with (
        checkout.session(python=python) as worker,
        pytest.raises(ScaffoldError, match=r"prompt\.py"),
    ):
        worker.wait_ready()


def test_a_forked_child_is_guarded_too(tmp_path):
    app = f"""
        import os
        def run(x):
            if os.fork() == 0:
                open("{tmp_path}/live/prompt.md")
                os._exit(0)
            os.wait()
    """
    with (
        with_prompt(tmp_path, app).session() as worker,
        pytest.raises(ScaffoldError, match=r"prompt\.md"),
    ):
        worker.ask(1)


def test_libraries_ignored_files_and_the_eval_folder_are_not_the_app(tmp_path):
    old = {
        "app.py": "import library\ndef run(x): return library.NAME + open('.env').read()",
        "README.md": "",
        "providers/library/__init__.py": "",
        "library/config.py": "NAME = 'a plain folder of the app, named like a library'",
    }
    checkout = Checkout(tmp_path, old=old, new={"evals/one/notes.txt": "c"})
    checkout.ignore({".env": "b"})
    python, site = virtual_environment(checkout.live / ".venv")
    library = f"NAME = open('{site}/README.md').read()"
    write(site, {"library/config.py": library, "README.md": "a"})
    write(site, {"library/__init__.py": "from .config import NAME"})
    adapter = f"def call(entry, x): return entry(x) + open('{checkout.evals}/notes.txt').read()"
    write(checkout.evals, {"adapter.py": adapter})
    with checkout.session(python=python, adapter="adapter:call", env=dict(os.environ)) as worker:
        assert worker.outputs(1) == ["abc"]


def with_child(tmp_path, call, how="first finder"):
    """An app that gets its prompt from a child, with `shared` installed from the live checkout."""
    app = f"""
        import asyncio, multiprocessing, os, subprocess, sys
        from subprocess import check_output
        PYTHON, LIVE, OLD = sys.executable, "{tmp_path}/live", "old"
        def load():
            from shared import PROMPT
            return PROMPT
        def in_pool(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                return pool.apply(load).encode()
        def through_file(start):
            start(f"{{PYTHON}} -m shared.show > out")
            return open("out", "rb").read()
        def spawn(line):
            os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", line], {{}}), 0)
        def run(x):
            try:
                return ({call}).decode().strip()
            except BaseException as error:
                return repr(error)
    """
    old = {"shared/__init__.py": OLD, "shared/show.py": "import shared; print(shared.PROMPT)"}
    checkout = monorepo(tmp_path, app, old | {"p.md": "old"}, {"shared/__init__.py": NEW})
    settings = install(checkout, how, "libs/a", "libs/a/src", "shared")
    script = checkout.live / ".venv/bin/show"
    script.write_text(f"#!{settings['python']}\nimport shared.show\n")
    script.chmod(0o755)
    write(checkout.snapshot, {"show.sh": f"cat {checkout.live}/libs/a/src/p.md"})
    return checkout.session(**settings)


@pytest.mark.parametrize(
    ("call", "how"),
    [
        *(
            ("check_output([PYTHON, '-m', 'shared.show'], env={})", how)
            for how in INSTALLS
            if how != "PYTHONPATH"
        ),
        ("check_output([PYTHON, '-m', 'shared.show'])", "first finder"),
        ("check_output([LIVE + '/.venv/bin/show'], env={})", "pth"),
        ("check_output('show', env={'PATH': LIVE + '/.venv/bin'}, shell=True)", "copy"),
        ("check_output([PYTHON, '-m', 'shared.show'], env={'PYTHONPATH': LIVE})", "pth"),
        ("os.environ.clear() or check_output([PYTHON, '-m', 'shared.show'])", "pth"),
        ("os.environ.clear() or through_file(os.system)", "pth"),
        ("through_file(spawn)", "pth"),
        ("in_pool('spawn')", "first finder"),
        ("in_pool('forkserver')", "first finder"),
        ("check_output([PYTHON, '-I', '-c', f'import json; print({OLD!r})'])", "pth"),
    ],
)
def test_a_child_process_runs_the_snapshots_code(tmp_path, call, how):
    with with_child(tmp_path, call, how) as worker:
        assert worker.outputs(1) == ["old"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("check_output([PYTHON, '-I', '-m', 'shared.show'])", "python -I"),
        ("check_output(['env', '-i', LIVE + '/.venv/bin/show'])", "env -i"),
        ("check_output(f'PYTHONPATH=x {PYTHON} -m shared.show', shell=True)", "PYTHONPATH="),
        ("check_output(['cat', 'p.md'], cwd=LIVE + '/libs/a/src')", "live checkout"),
        ("check_output(f'cd {LIVE}; cat libs/a/src/p.md', shell=True)", "live checkout"),
        ("check_output(['sh', 'show.sh'])", "opened libs/a/src/p.md from the live"),
        (
            "check_output(PYTHON, input=b'open(%a)' % (LIVE + '/app.py'), env={})",
            "a child process opened app.py from the live",
        ),
    ],
)
def test_a_child_process_that_would_leave_the_snapshot_stops_the_run(tmp_path, call, cause):
    with with_child(tmp_path, call) as worker, pytest.raises(ScaffoldError, match=cause):
        worker.ask(1)


def test_a_child_still_loads_its_own_sitecustomize(tmp_path):
    write(tmp_path, {"own/sitecustomize.py": "print('theirs')"})
    call = f"check_output([PYTHON, '-c', ''], env=dict(PYTHONPATH='{tmp_path}/own'))"
    with with_child(tmp_path, call) as worker:
        assert worker.outputs(1) == ["theirs"]


def test_the_variables_of_a_git_hook_do_not_reach_the_app(tmp_path):
    checkout = with_prompt(tmp_path, "import os\ndef run(x): return os.getenv('GIT_DIR', 'unset')")
    with checkout.session(env={"GIT_DIR": f"{checkout.live}/.git"}) as worker:
        assert worker.outputs(1) == ["unset"]
