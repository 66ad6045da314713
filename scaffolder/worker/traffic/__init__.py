"""Show the host every HTTP request of an app, and serve the responses that it replays.

Nothing here knows a provider. The host reads the bytes, in `models/providers/`.

- `clients/`: the HTTP clients. Add a new client there. `taps.py` has the wrappers that they use.
- `asking.py`: asking the host before a request leaves. `ownership.py` says whose request it is.
- `transfer.py`: following one response as the app reads it.
- `playback.py`: serving a recorded response, as late as it first came.
"""
