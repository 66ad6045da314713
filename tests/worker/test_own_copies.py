import os
import sys
from pathlib import Path

import pytest

from support.repos import write
from support.workers import Checkout, oldest_python

pytestmark = pytest.mark.usefixtures("forked_workers")

CHANGES = {
    "open('state/a', 'a').write('+')": {"a": "1+", "deep/b": "2"},
    "open('state/a', 'w').write('+')": {"a": "+", "deep/b": "2"},
    "open('current', 'r+').write('+')": {"a": "+", "deep/b": "2"},
    "open('state/deep/c', 'x').write('3')": {"a": "1", "deep/b": "2", "deep/c": "3"},
    "os.truncate('state/a', 0)": {"a": "", "deep/b": "2"},
    "Path('state/a').touch(); os.chmod('state/deep/b', 0o600)": {"a": "1", "deep/b": "2"},
    "os.replace('state/a', 'state/deep/b')": {"deep/b": "1"},
    "os.remove('state/a'); os.mkdir('state/deep/new')": {"deep/b": "2"},
    "shutil.rmtree('state/deep')": {"a": "1"},
}


def seen(folder):
    paths = (Path(at, name) for at, _, names in os.walk(folder, followlinks=True) for name in names)
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def stamps(folder):
    return {path: path.stat().st_ctime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("oldest", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_no_change_reaches_a_folder_that_is_linked_whole(tmp_path, change, oldest):
    source = f"import os, shutil\nfrom pathlib import Path\ndef run(x): {change}"
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    users = checkout.live / "state"
    write(users, {"a": "1", "deep/b": "2"})
    (checkout.snapshot / "state").symlink_to(users)
    (checkout.snapshot / "current").symlink_to("state/a")
    before = stamps(users)
    with checkout.session(python=oldest_python() if oldest else Path(sys.executable)) as worker:
        worker.outputs(1)
    assert stamps(users) == before
    assert seen(checkout.snapshot / "state") == CHANGES[change]


def test_calls_that_write_at_once_share_one_copy(tmp_path):
    source = "def run(x):\n  with open('lines', 'a') as file: file.write('+')"
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    checkout.ignore({"lines": "." * 5_000_000})
    with checkout.session() as worker:
        worker.outputs(*range(32))
    assert (checkout.snapshot / "lines").read_text() == "." * 5_000_000 + "+" * 32
    assert (checkout.live / "lines").stat().st_size == 5_000_000


def test_a_file_that_is_only_read_is_never_copied(tmp_path):
    source = "from pathlib import Path\ndef run(x): return Path('.env').resolve().read_text()"
    checkout = Checkout(tmp_path, old={"app.py": source}, new={})
    checkout.ignore({".env": "KEY=secret"})
    with checkout.session() as worker:
        assert worker.outputs(1) == ["KEY=secret"]
    assert (checkout.snapshot / ".env").is_symlink()
    assert str(checkout.live / ".env") in worker.read("files")
