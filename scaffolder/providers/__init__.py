"""What is known about model providers: ids, families, variables, prices and failures."""
