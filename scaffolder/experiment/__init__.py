"""What an eval is, as plain frozen data. A generated `experiment.py` builds one of these."""
