"""Running the evals on GitHub: the workflow, and the steps that it calls."""
