"""Files that are generated from the code. `UPDATE_GENERATED=1 pytest -k drifted` rewrites them."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
MARK = "<!-- The rest is generated. To update it: UPDATE_GENERATED=1 pytest -k drifted -->\n"


def assert_current(name, generated):
    """The file, or its part after `MARK`, is `generated`."""
    path = ROOT / name
    head, mark, _ = path.read_text(encoding="utf-8").partition(MARK)
    wanted = f"{head}{mark}\n{generated}\n" if mark else f"{generated}\n"
    if os.environ.get("UPDATE_GENERATED"):
        path.write_text(wanted, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == wanted, "run UPDATE_GENERATED=1 pytest -k drifted"
