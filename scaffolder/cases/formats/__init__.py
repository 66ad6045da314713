"""Files of records. `reading.FORMATS` lists the formats, and each has a module here."""
