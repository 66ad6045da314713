"""Where each HTTP client sends one request, and where it hands over the response.

Sending is tapped below the client's retries, so that every attempt is a request of its own.

To add a client, write a module like those here, and list its `observe` in `observer.py`.
"""
