"""Observe, record and replay the requests that an app sends to models.

- `dialects.py`: the providers' APIs. Add a new provider here.
- `clients.py`: the HTTP clients. Add a new client here. `taps.py` has the wrappers that they use.
- `exchange.py`: one request and its response. `ownership.py` says which call it belongs to.
- `request_reader.py`, `response_reader.py` and `framing.py`: from bytes to the request's record.
- `recording.py`: what identifies a request, and how a recorded response is served.
- `draining.py`: reading the rest of a stream that the app has left.
"""
