"""An eval's `runs.jsonl`, as plain dicts."""

from scaffolder.store.run_records import located_records


def read_records(folder):
    return [record for _, record in located_records(folder)]
