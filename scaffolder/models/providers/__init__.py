"""Read the requests and responses of each provider's API. `reading.py` is the way in.

What is not understood is unknown. A new field in a response's usage makes its cost unknown, and a
new part or event makes its trace unknown. Neither is ever read as zero, empty or text.

To add a provider:

1. If it copies an API that is here, add its host to `PROVIDER_HOSTS` in `apis.py`. That is all.
2. Otherwise write a module with the three functions of `apis.Reader`, and add a line to `APIS`.
   `ollama.py` is the shortest example.
3. Add its samples to `tests/models/providers/samples.py`, and the variable that holds its key to
   `models/ids.py`. Recording and replay need nothing more.
"""
