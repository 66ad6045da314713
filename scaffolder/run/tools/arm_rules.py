"""Each arm's tool rules, checked before it starts."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from scaffolder.apps.interface import ArmSetup, Host, RunningApp
from scaffolder.apps.tool_rules import ToolRules
from scaffolder.check.code.modules import Codebase
from scaffolder.check.code.references import Target
from scaffolder.check.code.resolver import Resolver
from scaffolder.errors import ScaffoldError
from scaffolder.files import read_dotenv
from scaffolder.git.tree import Tree
from scaffolder.run.calls.caller import Caller
from scaffolder.run.session import Session
from scaffolder.store.cache import digest
from scaffolder.tools import kind_of, why_unenforceable

_DOTENVS = (".env.local", ".env")


def rules_for(session: Session, tree: Tree, environment: Mapping[str, str]) -> ToolRules:
    app = session.experiment.app
    for name, action in app.tools.items():
        if fault := why_unenforceable(name, action, app.kind):
            raise ScaffoldError(f"the rule for `{name}` cannot hold: {fault[0]}", help=fault[1])
    variables = [environment]
    for name in _DOTENVS if app.tools else ():
        with suppress(ScaffoldError, OSError):
            variables.append(read_dotenv(tree.root / name))
    return ToolRules(app.tools, variables)


def identify_rules(session: Session) -> dict[str, dict[str, str]]:
    """Return the rules as a part of an arm's identity. A plan without any adds no part."""
    tools = session.experiment.app.tools
    return {"rule for": {name: digest(repr(x))[:16] for name, x in tools.items()}} if tools else {}


def start_arm(session: Session, arm: ArmSetup, host: Host) -> AbstractContextManager[RunningApp]:
    """Start an arm, unless one of its rules could not be kept."""
    arm.tools.require_addresses(session.experiment.app.kind)
    environment = {**arm.environment, **arm.tools.blocked_variables()}
    tools = arm.tools.without(_only_in_other_arms(session, arm.tree))
    name = f"{arm.name} (check)" if host.is_second else arm.name  # It names the set-up's folder.
    return session.app.start(replace(arm, name=name, environment=environment, tools=tools), host)


def addresses_read(caller: Caller) -> list[str]:
    """List the variables with no rule from which an arm was seen to read an address."""
    reads = caller.generation.reads if caller.generation else {}
    return [name for name in caller.tools.unlisted_variables if f"variable:{name}" in reads]


def _only_in_other_arms(session: Session, tree: Tree) -> list[str]:
    """List the functions that this arm lacks and another has. A change may add or remove a tool."""

    def lacks(files: Tree, name: str) -> bool:
        return bool(Target(Resolver(Codebase(session.source, files)), name).absence)

    return [
        name
        for name in session.experiment.app.tools
        if kind_of(name) == "function" and lacks(tree, name)
        if not all(lacks(session.source.tree(arm), name) for arm in session.experiment.arms)
    ]
