"""Every module here is imported for its rules. The module or package names their section."""
