"""The names of `scaffolder.secret_detection` that `run/redaction.py` imports from here."""

from scaffolder.secret_detection import (
    Secrecy,
    credential_spans,
    is_plain,
    secrecy,
    secrets_in,
    without_logins,
)

__all__ = ["Secrecy", "credential_spans", "is_plain", "secrecy", "secrets_in", "without_logins"]
