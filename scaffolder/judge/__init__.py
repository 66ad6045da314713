"""The judge: what it is asked, how its reply is read, and the sheets that people label."""
