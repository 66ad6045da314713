"""Answers questions about a town's public notices."""
