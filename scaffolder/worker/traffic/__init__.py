"""Watches the requests that an app sends to models, without changing them."""
