"""Text that is where it should not be: a case inside a prompt, or one case inside another."""
