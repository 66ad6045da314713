import json, os, urllib.request
from pathlib import Path

PROMPT = Path(__file__).with_name("prompt.txt").read_text()


def send(text, **settings):
    messages = [{"role": "user", "content": text}]
    body = {"model": "gpt-4o-mini-2024-07-18", "messages": messages, **settings}
    headers = {
        "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
        "Content-Type": "application/json",
    }
    address = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return urllib.request.urlopen(urllib.request.Request(address, json.dumps(body).encode(), headers))


def answer(question):
    with send(f"translate {question}") as reply:
        json.load(reply)
    if question == "q3" and PROMPT == "old":
        raise ValueError("no such order")
    with send(f"{PROMPT} {question}", stream=True, stream_options={"include_usage": True}) as reply:
        chunks = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
    print("answered", question)
    return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])
