"""What is known of models: ids, providers' formats, prices, usage, failures, and the judge."""
