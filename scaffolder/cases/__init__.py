"""Case files: reading them, and dividing them into splits."""
