import gc
import os
import shlex
import shutil
import signal
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import certifi
import pytest
from hypothesis import settings

from support import shared_parents, warm_workers
from support.preloads.short_cuts import SHORT_RUNS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and so would the runs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command line does. Looking for garbage as often as Python would takes a tenth of the time.
gc.set_threshold(100_000)

_ABOUT_CALLS = ("align", "conversation", "history", "optimize", "run")
_CERTIFICATES = os.environ.get("SSL_CERT_FILE")


def _quicken_node(undo):
    """Have Node leave WebAssembly unoptimised. Optimising `fetch`'s is a third of a short run."""
    if node := shutil.which("node"):
        folder = undo.enter_context(tempfile.TemporaryDirectory())
        program = Path(folder, "node")
        program.write_text(f'#!/bin/sh\nexec {shlex.quote(node)} --liftoff-only "$@"\n')
        program.chmod(0o755)
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


# Before other modules note the variables that a fork inherits, or a run of one file would not fork.
_undo = ExitStack()
if "PYTEST_XDIST_WORKER" not in os.environ:
    _undo.enter_context(shared_parents.sharing())
    _quicken_node(_undo)


def pytest_unconfigure():
    _undo.close()


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Two more than the cores, as many tests wait for a retry or a timeout."""
    return (yield) + 2


def pytest_collection_modifyitems(items):
    """Mix the files, so that those which wait run beside those which compute."""

    def place(item):
        shares_a_browser = item.path.parent.name == "page"
        return zlib.crc32((item.path.parent if shares_a_browser else item.path).name.encode())

    items.sort(key=lambda item: (place(item), item.path))


@pytest.fixture(scope="session", autouse=True)
def private_machine(tmp_path_factory):
    """Keep the developer's git settings, keys and caches out of every test."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE")) or name.startswith("GITHUB_"):
                patch.delenv(name)
        # Each process would read every certificate. Only `model_hub` needs them.
        patch.delenv("NODE_EXTRA_CA_CERTS", raising=False)
        patch.setenv("SSL_CERT_FILE", str(_one_certificate(home)))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        for folder in ("hooks", "info"):  # Git's own template has a dozen samples to copy.
            (home / "template" / folder).mkdir(parents=True)
        patch.setenv("GIT_TEMPLATE_DIR", str(home / "template"))
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "tests")
            patch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")
        patch.setenv("SCAFFOLD_SNAPSHOTS", str(home / "snapshots"))
        patch.setenv("DSPY_CACHEDIR", str(home / "dspy"))
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        patch.setenv(warm_workers.PARENTS, warm_workers.parents())
        yield


@pytest.fixture(autouse=True)
def _marked_workers(request, monkeypatch):
    if request.node.get_closest_marker("cold_workers"):
        monkeypatch.delenv(warm_workers.PARENTS)
    elif mark := request.node.get_closest_marker("preloaded"):
        monkeypatch.setenv(warm_workers.PARENTS, warm_workers.parents(*mark.args))


@pytest.fixture(autouse=True)
def _short_runs(request, monkeypatch):
    folder = request.path.relative_to(Path(__file__).parent).parts[0]
    if folder in _ABOUT_CALLS and not request.node.get_closest_marker("whole_runs"):
        monkeypatch.setenv(SHORT_RUNS, "1")


def _one_certificate(folder):
    first, end, _ = Path(certifi.where()).read_text().partition("-----END CERTIFICATE-----\n")
    (path := folder / "certificates.pem").write_text(first + end)
    return path


@pytest.fixture
def model_hub(monkeypatch):
    """Let the demo's app download its model, if this machine does not have it yet."""
    monkeypatch.delenv("SSL_CERT_FILE")
    if _CERTIFICATES:
        monkeypatch.setenv("SSL_CERT_FILE", _CERTIFICATES)


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("SCAFFOLD_PUBLIC_DATA")
    if not folder:
        pytest.skip("SCAFFOLD_PUBLIC_DATA is not set")
    return Path(folder)
