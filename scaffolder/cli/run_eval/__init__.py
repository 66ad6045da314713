"""The commands of a generated `run_eval.py`. Each imports its work when called."""
