"""Reads the mood of product reviews."""
