"""Ways to start: a first plan, drafted from the app and its cases, or a bundled example."""
