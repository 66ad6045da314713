"""What is known of models: ids, prices, failures, and the judge's prompt."""
