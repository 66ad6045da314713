"""`dspy.Predict` on DSPy's own client, the only one whose answers a peer can cache."""

import dspy
from request import MODEL, PROMPT, URL


def predictor(prompt: str) -> dspy.Predict:
    predict = dspy.Predict(dspy.Signature("question -> answer", prompt))
    predict.set_lm(dspy.LM(f"openai/{MODEL}", model_type="chat", api_base=URL, api_key="none"))
    return predict


_predict = predictor(PROMPT)


def answer(question: str) -> str:
    return _predict(question=question).answer
