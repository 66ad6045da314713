"""One reader for each kind of file. `records.read_records` chooses among them."""
