"""The rules for the `prompts` section."""
