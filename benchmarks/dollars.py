"""What a day's edits cost with `--batch` and early stopping, beside DSPy with its cache.

The server is the tests' scripted one, which has a batch API. Every request has the same price,
although DSPy's prompts are longer, and one in a batch has half of it.
"""

import os
import random
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from projects import build, days_edits
from timing import prepare, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.batch_server import BatchServer
from support.server import Received

_CASES, _DOLLARS_A_REQUEST = 1000, 0.001
_SCORE_OF_MAIN, _SCORE_OF_AN_EDIT = 0.7, 0.8
_LEFT_TO_LUCK = 300
"""Cases whose outcome is drawn anew for each version. The others keep their difficulty."""
_QUESTION = re.compile(r"(?:\b[a-z]{5} ){11}[a-z]{5}\b")


def model_for(questions: list[str]) -> Callable[[Received], str]:
    """Play a model on which each edited version is exactly ten points better than `main`."""

    @cache
    def wrong_ones(*edits: bool) -> set[str]:
        score = _SCORE_OF_AN_EDIT if any(edits) else _SCORE_OF_MAIN
        lucky = random.Random(str(edits)).sample(questions[:_LEFT_TO_LUCK], _LEFT_TO_LUCK)
        groups = (lucky, questions[_LEFT_TO_LUCK:])
        return {each for group in groups for each in group[round(score * len(group)) :]}

    def respond(request: Received) -> str:
        if first_step := re.search(r"(Find|Name) the topic\.", request.text):
            return f"<answer>{first_step[1].upper()}</answer>"
        wrong = wrong_ones("NAME" in request.text, "Answer yes or no." in request.text)
        return f"<answer>{'no' if _QUESTION.search(request.text)[0] in wrong else 'yes'}</answer>"

    return respond


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, BatchServer(respond=None) as server:
        prepare(Path(scratch))
        os.environ["MODEL_PORT"] = server.root.rpartition(":")[2]
        project = build(Path(scratch), "two_steps:answer", _CASES)
        server.respond = model_for(_QUESTION.findall((project.folder / "cases.csv").read_text()))
        peer = Path(__file__).with_name("peers") / "with_two_steps.py"
        options = ("--batch", "--stop-early", "--require-ship")
        commands = [[project.run_eval, *options], [peer, project.root, "native"]]

        def dollars(command: list[str | Path]) -> float:
            server.requests, server.batched = [], []
            seconds(command, runs=1)
            return (len(server.requests) - len(server.batched) / 2) * _DOLLARS_A_REQUEST

        print("| After | plan-to-eval | DSPy |\n|---|---|---|")
        ours = theirs = 0.0
        for edit in days_edits(project):
            one, other = map(dollars, commands)
            ours, theirs = ours + one, theirs + other
            print(f"| {edit} | ${one:.3f} | ${other:.3f} |", flush=True)
        print(f"| The day | ${ours:.2f}, or {ours / theirs:.2f} of DSPy's | ${theirs:.2f} |")


if __name__ == "__main__":
    main()
