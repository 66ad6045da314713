"""What an eval keeps: one SQLite file of answers and tables, and `runs.jsonl`."""
