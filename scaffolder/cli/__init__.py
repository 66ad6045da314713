"""`scaffold` and `run_eval.py`. The only layer that prints or exits."""
