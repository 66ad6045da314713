"""An eval over time: what each run rested on, what has changed since, and what to do about it."""
