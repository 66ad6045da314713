"""What can be told about the app's code by reading it. None of it is imported or run."""
