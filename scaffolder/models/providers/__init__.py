"""Read the requests and responses of each provider's API. `reading.py` is the way in."""
