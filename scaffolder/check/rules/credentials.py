"""The `credentials` section, and secrets anywhere in the plan."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from scaffolder.check.code.model_mentions import searched_files, texts
from scaffolder.check.context import CheckContext
from scaffolder.check.rule import Severity, rule
from scaffolder.check.rules.models import named_models
from scaffolder.errors import Finding, KeyPath, ScaffoldError
from scaffolder.git.repository import Repository
from scaffolder.models.ids import usual_variables
from scaffolder.plan.document import dotted
from scaffolder.plan.models_section import Endpoint
from scaffolder.plan.values import UnreadableError
from scaffolder.secret_detection import looks_random

_ENDPOINT_SETTINGS = ("BASE_URL", "API_BASE", "ENDPOINT")
_HOLDS_A_KEY = re.compile("KEY|TOKEN|SECRET", re.I)


@rule("secret-in-plan", Severity.ERROR)
def secret_in_plan(context: CheckContext) -> Iterator[Finding]:
    """The plan contains a key, a token, a password or an internal host name. Plans are committed
    and copied into the generated README, so even a comment is not private. Loopback addresses are
    allowed. Every message shows the value as `xxx`.

    Put the value in a variable and list the variable's name under `credentials.env`. Replace a key
    that has been committed.
    """
    for secret in context.secrets:
        yield Finding(
            f"the plan holds {secret.what} (hidden here)",
            at=secret.at,
            help="move it to a variable, and list only the variable's name in `credentials.env`",
        )


@rule("value-for-name", Severity.ERROR)
def value_for_name(context: CheckContext) -> Iterator[Finding]:
    """`credentials.env`, `key_env` and `base_url_env` hold the names of variables. Anything else
    there is probably the secret itself, so no message repeats it.

    Write only the name, such as `OPENAI_API_KEY`. Set the value in the environment, or in the file
    that `credentials.env_file` names.
    """
    for at, name in _variables(context):
        if looks_random(name):
            yield Finding(
                f"`{dotted(at)}` looks like a variable's value, not its name",
                at=at,
                help="write only the name, such as OPENAI_API_KEY, and keep the value elsewhere",
            )


@rule("unlisted-variable", Severity.WARNING)
def unlisted_variable(context: CheckContext) -> Iterator[Finding]:
    """The model's usual API key is not under `credentials.env`. So a run will not check that it is
    set, and the CI workflow will not pass it in. There is no warning if the app's code reads
    another key that the plan lists.

    List the variable. If the app gets its key in another way, say so under `ignore`.
    """
    plan = context.plan
    given = {*plan.credentials.env, *plan.prompts.env}
    if any(name.upper().endswith(_ENDPOINT_SETTINGS) for name in plan.prompts.env):
        given.update(usual_variables(plan.models.under_test.id))
    for at, id in named_models(context):
        usual, endpoints = usual_variables(id), dict(_endpoints(context))
        is_tested = at[1] in ("under_test", "variants")
        endpoint = endpoints.get(("prompts", "chat") if is_tested else at[:2])
        if endpoint and (
            endpoint.key_env or endpoint.base_url_env or "api_base" in endpoint.options
        ):
            continue
        if usual and given.isdisjoint(usual):
            if is_tested and not endpoint and _reads_another_key(context, usual):
                continue
            given.update(usual)
            yield Finding(
                f"`{id}` usually needs {usual[0]}, which is not listed",
                at=("credentials", "env"),
                related={at: "named here"},
                help=f"add {usual[0]} to `credentials.env`",
            )


@rule("no-expect", Severity.QUESTION)
def no_expect(context: CheckContext) -> Iterator[Finding]:
    """Many apps catch a failed model call and return an empty or default answer. The preflight,
    `scaffold run --check`, makes a trial call. Without `credentials.expect`, it may mistake such an
    answer for a working app.

    Add a test that any real answer passes, such as `expect: output.route != ""`.
    """
    if context.plan.credentials.expect is None:
        yield Finding(
            "`scaffold run --check` has no test for the app's answer",
            at=("credentials",),
            help='What does any real answer look like? Add, say, `expect: output.text != ""`',
        )


@rule("env-file-tracked", Severity.WARNING)
def env_file_tracked(context: CheckContext) -> Iterator[Finding]:
    """A `.env` file that git tracks gives its keys to everyone with a clone.

    Run `git rm --cached` on it, add it to `.gitignore`, and replace the keys that it held.
    """
    name = context.plan.credentials.env_file
    if not name:
        return
    path = (context.folder / os.path.expanduser(name)).resolve()
    with suppress(ScaffoldError):
        if os.path.isfile(path) and Repository.find(path.parent).is_tracked(path):
            yield Finding(
                f"git tracks `{name}`",
                at=("credentials", "env_file"),
                help="untrack it with `git rm --cached`, ignore it, and replace the keys in it",
            )


def _reads_another_key(context: CheckContext, usual: tuple[str, ...]) -> bool:
    """Tell whether the app's code names a key that the plan lists, and none of the usual ones."""
    listed = {name for name in context.plan.credentials.env if _HOLDS_A_KEY.search(name)}
    tree = context.trees.get("candidate")
    if not listed or tree is None:
        return False
    names = re.compile(rf"\b(?:{'|'.join(map(re.escape, [*listed, *usual]))})\b")
    paths = searched_files(tree, near=context.plan.prompts.files[0])
    named = {name for text in texts(tree, paths) for name in names.findall(text)}
    return bool(named) and named.isdisjoint(usual)


def _endpoints(context: CheckContext) -> Iterator[tuple[KeyPath, Endpoint]]:
    places = ("models", "judge"), ("models", "user"), ("prompts", "chat"), ("prompts", "optimize")
    for section, key in places:
        with suppress(UnreadableError):
            if endpoint := getattr(getattr(context.plan, section), key):
                yield (section, key), endpoint


def _variables(context: CheckContext) -> Iterator[tuple[KeyPath, str]]:
    with suppress(UnreadableError):
        for index, name in enumerate(context.plan.credentials.env):
            yield ("credentials", "env", index), name
    for at, endpoint in _endpoints(context):
        for key in ("key_env", "base_url_env"):
            if variable := endpoint.readable(key):
                yield (*at, key), variable
