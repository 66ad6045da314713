"""Starting the app under test, and calling it."""
