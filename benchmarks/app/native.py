"""`dspy.Predict` on DSPy's own client, the only one whose answers a peer can cache."""

import dspy
from request import MODEL, PROMPT, URL

_predict = dspy.Predict(dspy.Signature("question -> answer", PROMPT))
_predict.set_lm(dspy.LM(f"openai/{MODEL}", model_type="chat", api_base=URL, api_key="none"))


def answer(question: str) -> str:
    return _predict(question=question).answer
