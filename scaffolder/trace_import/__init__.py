"""Turning exports of production traces into test cases.

A file is read as records (`exports.py`), each record as spans (`sources.py`, `opentelemetry.py`),
and the spans of one trace as a case (`assembling.py`).
"""
