"""Every module here is imported for its rules. The first word of its name is their section."""
