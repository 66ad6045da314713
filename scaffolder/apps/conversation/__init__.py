"""Conversations: a user, simulated or scripted, who talks to any kind of app.

A whole conversation is one call, so it is retried, replayed and checked like any other. The app's
side (`worker/conversation.py`, `turns.py` or `node/conversation.mjs`) asks for each of the user's
messages as it would ask to send a request, to `USER_URL`. Its clock stops while it waits.
`host.py` answers, and so the goal never enters the app's process.
"""
