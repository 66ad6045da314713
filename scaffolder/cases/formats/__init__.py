"""Files of records. `reading` chooses among the readers, one for each format."""
