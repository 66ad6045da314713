"""A DSPy program that reads a notice. DSPy takes the server from HOSTED_VLLM_API_BASE."""

import os
from pathlib import Path

import dspy


class Reader(dspy.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = dspy.Predict("notice, question -> reply")

    def forward(self, notice: str, question: str) -> dspy.Prediction:
        return self.read(notice=notice, question=question)


_reader = Reader()
_reader.load(Path(__file__).with_name("program.json"))
dspy.configure(lm=dspy.LM(os.environ["NOTICES_MODEL"], temperature=0, max_tokens=80))


def answer(notice: str, question: str) -> dict[str, str | bool]:
    """A question that the notice does not answer goes to the town's help desk."""
    text = _reader(notice=notice, question=question).reply.strip(" .").lower()
    return {"answer": text, "found": text != "unknown"}
