"""The work of `scaffold cases`, and what it prints. No case's text is ever printed."""
