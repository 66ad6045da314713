"""Filling in the judged, computed and scored columns from the arms' outputs."""
