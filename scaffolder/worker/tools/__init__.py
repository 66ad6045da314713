"""The functions that `prompts.tools` lists. Each call of one is put to the host, like a request.

- `finding.py`: which function a name means, found before anything else can call it.
- `diverting.py`: sending a function's calls elsewhere, while it stays the same object.
- `calling.py`: one call: asking the host, then running the function or giving a recorded result.
- `sources.py`: the code that a function reaches, which a replayed result stands for.
- `values.py`: arguments, results and exceptions as JSON.
"""
