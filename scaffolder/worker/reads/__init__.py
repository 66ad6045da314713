"""Noticing the files and variables that the app reads, on which its cached answers depend."""
