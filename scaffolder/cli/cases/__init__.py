"""What `scaffold cases` prints. No case's text is ever printed."""
