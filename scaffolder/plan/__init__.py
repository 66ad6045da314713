"""The plan file: its models, its expressions, and the experiment that it describes."""
