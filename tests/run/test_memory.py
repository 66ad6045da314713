import sys

import pytest

from support.commands import python

PEAK = """
import re, runpy, sys
sys.argv = ["run_eval.py"]
try:
    runpy.run_path("run_eval.py", run_name="__main__")
finally:
    # Not ru_maxrss, which starts at the peak of the process that started this one.
    print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_run_never_holds_all_its_outputs_at_once(make_eval):
    shop = make_eval(
        app="def answer(question): return question.ljust(100_000, '.')",
        count=800,
        plan=[("openai/", "local/")],
    )
    done = python("-c", PEAK, cwd=shop.folder, env=shop.env, expect=0)
    assert "Report:" in done.stderr
    assert int(done.stdout.split()[-1]) < 220, "the outputs come to 160 MB, and any run needs 70"
