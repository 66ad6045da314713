"""What an eval keeps: rows, tables, responses and traces in SQLite, and `runs.jsonl`."""
