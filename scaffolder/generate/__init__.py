"""From a checked plan to a project that runs it."""
