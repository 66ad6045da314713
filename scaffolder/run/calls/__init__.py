"""Making calls, for arms and the judge alike: what to reuse, how fast to go, when to stop."""
