"""What is known of models: ids, prices, usage, failures, and the judge.

Providers' wire formats are in `worker/traffic/dialects.py`, because they are read in the app's
own interpreter.
"""
