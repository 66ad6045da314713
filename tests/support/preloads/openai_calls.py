"""What OpenAI's client loads or builds only when it is first used. Nothing is sent."""

import openai
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

for kind in (openai.OpenAI, openai.AsyncOpenAI):
    client = kind(api_key="unused")
    _ = client.chat.completions, client.embeddings, client.responses
for reply in (ChatCompletion, Response):
    reply.model_rebuild()
