"""A result as text, JSON, Markdown and HTML."""
