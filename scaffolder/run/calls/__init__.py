"""Making calls: one scheduler, and a stage for each thing that it calls."""
