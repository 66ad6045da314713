from check.harness import fails, passes

KEY = "sk-proj-" + "aB3dE5gH7jK9" * 3

TRIALS = [
    fails("secret-in-plan", "a key in a comment", {"name": f"router  # {KEY}"}, at="x" * len(KEY)),
    passes("secret-in-plan", "loopback", {"prompts.env.URL": "http://127.0.0.1:8080/v1"}),
]
