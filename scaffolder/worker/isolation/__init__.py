"""Keeping an arm's imports and writes inside its snapshot."""
