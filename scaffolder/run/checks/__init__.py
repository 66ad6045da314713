"""The checks that a run makes on itself. Each rests on recorded facts, and has a name."""
