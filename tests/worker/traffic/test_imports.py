import subprocess
import sys
from importlib import import_module, util
from importlib.machinery import SourceFileLoader

import pytest

from scaffolder.worker.patching import when_imported


@pytest.fixture
def name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.syspath_prepend(tmp_path)
    name = f"app_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text("value = 1\nloader = type(__loader__)\n")
    yield name
    sys.modules.pop(name, None)


def test_callbacks_run_in_order_once_the_module_is_complete(name):
    seen = []
    when_imported(name, lambda module: seen.append(module.value))
    when_imported(name, lambda module: seen.append(2))
    assert util.find_spec(name)
    assert seen == []
    module = import_module(name)
    assert seen == [1, 2]
    assert module.loader is type(module.__spec__.loader) is SourceFileLoader


def test_a_module_that_is_loaded_already_is_handed_over_at_once(name):
    seen = []
    module = import_module(name)
    when_imported(name, seen.append)
    assert seen == [module]


def test_a_missing_module_stays_missing(name):
    when_imported(f"{name}_absent", pytest.fail)
    with pytest.raises(ModuleNotFoundError):
        import_module(f"{name}_absent")


def test_installing_imports_no_client_and_spares_an_apps_module_of_the_same_name(tmp_path):
    (tmp_path / "httpx.py").write_text("mine = True\n")
    script = (
        "import sys; from scaffolder.worker.traffic.observer import install; install(None); "
        "import httpx; print(httpx.mine, {'http.client', 'httpx2', 'asyncio'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "True set()\n"
