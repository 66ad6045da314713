"""What becomes of each request that a call sends: it is replayed, sent, held back or stopped.

- `reader.py` reads a request, `admission.py` decides on it, and `recorder.py` keeps how it ended.
- `tape.py` holds one row's exchanges.
- `identity.py` says when two requests are the same. `scripts.py` prepares a response for replay.
- `sealed.py` calls an app again with nothing but its recording, for a check.
"""
