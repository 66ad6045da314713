"""The `credentials` section, and secrets anywhere in the plan."""

from collections.abc import Iterator

from scaffolder.check.rule import Severity, rule
from scaffolder.check.subject import Subject
from scaffolder.errors import Finding


@rule("secret-in-plan", Severity.ERROR)
def secret_in_plan(subject: Subject) -> Iterator[Finding]:
    """A plan is committed, and copied into the generated README. A key, a token, a password or an
    internal host name in it, even in a comment, reaches everyone who can read either. Loopback
    addresses are allowed. The value is shown as `xxx` in every message.

    Put the value in a variable and list the variable's name under `credentials.env`. Replace a key
    that has been committed.
    """
    for secret in subject.secrets:
        yield Finding(
            f"the plan holds {secret.what} (hidden here)",
            at=secret.at,
            help="move it to a variable, and list only the variable's name in `credentials.env`",
        )
