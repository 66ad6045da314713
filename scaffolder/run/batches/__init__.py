"""`--batch`: any app's model requests, sent through the provider's batch API.

A call is stopped at its first new request, and its job is parked (`holding.py`). Once nothing is in
flight, the held requests are submitted and awaited (`waves.py`). Each job is then called again:
replay takes it to where it stopped, and it gets its result as if that had come live (`results.py`).
"""
