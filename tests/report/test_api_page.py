import re
from pathlib import Path

import scaffolder
from support.commands import python
from support.projects import app_with_plan

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")


def test_the_code_in_the_manual_runs_and_prints_what_it_says(tmp_path):
    folder = app_with_plan(tmp_path).parent
    (folder / "plan.yaml").unlink()
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)))
    printed = python(script, cwd=tmp_path, expect=0).stdout.splitlines()
    promised = re.findall(r"^print\(.*\)  # (.*)$", PAGE, re.M)
    assert promised
    assert [line for line in printed if line in promised] == promised
    assert "longest route" in (tmp_path / "second.html").read_text()


def test_the_manual_names_the_whole_api():
    assert [name for name in scaffolder.__all__ if not re.search(rf"`{name}\b", PAGE)] == []
