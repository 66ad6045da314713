"""Test cases: `loader` makes them from files, and `formats` reads each kind of file."""
