"""Writing the one GitHub workflow that runs every eval of a repository."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scaffolder.ci.addresses import Addresses
from scaffolder.ci.node_packages import nearest_file
from scaffolder.environments.comparison import uses_node
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import STATE
from scaffolder.files import read_text, write_text
from scaffolder.generate.folders import ProjectFolders, relative
from scaffolder.generate.manifest import digest, read_manifest
from scaffolder.generate.project import FileChange, FileState
from scaffolder.generate.render import expected_variables
from scaffolder.generate.requirement import (
    direct_reference,
    installed_from,
    is_local,
    parse_requirement,
)
from scaffolder.git.repository import Repository
from scaffolder.phrases import listed
from scaffolder.plan.document import Document
from scaffolder.plan.wiring import wire_app
from scaffolder.templating import template_environment
from scaffolder.yaml_text import double_quoted, to_yaml

WORKFLOW = ".github/workflows/evals.yml"

_HEADER = "# Written by `scaffold workflow`, which can tell your edits by this hash: "
_REQUIRED_ADDRESS = re.compile(r"^ +HAS_(\w+): ", re.MULTILINE)
_REQUIREMENT = re.compile(r'REQUIREMENT: "plan-to-eval @ ([^"\\]+)"')


@dataclass(frozen=True)
class Workflow:
    """What `write_workflow` did, and what the user still has to set up."""

    change: FileChange
    notes: list[str]


def write_workflow(
    repository: Repository, documents: Sequence[Document], requirement: str | None, *, force: bool
) -> Workflow:
    """Write the workflow for these plans. One that the user has edited is kept, unless forced."""
    path = repository.root / WORKFLOW
    found = read_text(path) if path.exists() else None
    projects = [ProjectFolders.for_plan(document) for document in documents]
    url = parse_requirement(requirement) if requirement else _known_address(found, projects)
    # A colleague's shell may lack an address that the workflow already has.
    addresses = Addresses(set() if force else set(_REQUIRED_ADDRESS.findall(found or "")))
    for document, folders in zip(documents, projects, strict=True):
        addresses.add_those_of(document, folders.app_root)
    expected = {name for each in documents for name in expected_variables(each.plan)}
    variables = sorted(expected | addresses.of_models)
    own, app = _checkouts(projects)
    template = template_environment("workflow", {"quoted": _quoted, "yaml": to_yaml})
    body = template.get_template("evals.yml.jinja").render(
        # In a filter, these two are patterns. Git allows no other such sign in a name.
        branch=re.sub(r"[+!]", r"\\\g<0>", repository.default_branch()),
        requirement=direct_reference(url),
        variables=variables,
        addresses=sorted(addresses.of_models),
        own=own,
        app=app,
        node=_node_version(documents, projects),
        state=STATE,
    )
    wanted = f"{_header(body)}\n{body}"
    state = _state(found, wanted, force)
    if state is FileState.WRITTEN:
        write_text(path, wanted)
    change = FileChange(WORKFLOW, state, wanted.encode(), (found or "").encode())
    return Workflow(change, list(_notes(path.parent, documents, variables, addresses, url, app)))


def _state(found: str | None, wanted: str, force: bool) -> FileState:
    if found is None:
        return FileState.WRITTEN
    if digest(found.encode()) == digest(wanted.encode()):
        return FileState.UNCHANGED
    if _HEADER not in found:
        raise ScaffoldError(
            f"{WORKFLOW} is your own file, and the workflow needs its name", help="rename yours"
        )
    header, _, body = found.partition("\n")
    return FileState.WRITTEN if force or header.strip() == _header(body) else FileState.EDITED


def _header(body: str) -> str:
    return _HEADER + digest(body.encode())[:16]


def _quoted(text: str) -> str:
    """Quote a string for a workflow, where `${{` starts an expression even inside quotes."""
    return double_quoted(text.replace("${{", "${{ '${{' }}"))


def _known_address(workflow: str | None, projects: Sequence[ProjectFolders]) -> str:
    """Find where CI gets plan-to-eval: as it did before, as the evals do, or as this copy did."""
    manifests = filter(None, (read_manifest(each.project) for each in projects))
    given = [*_REQUIREMENT.findall(workflow or ""), *(each.requirement for each in manifests)]
    addresses = [url for url in (*given, installed_from()) if url]
    if not addresses:
        raise ScaffoldError(
            "there is no record of where plan-to-eval was installed from",
            help="give an address that CI can reach: `scaffold workflow --requirement URL`",
        )
    return min(addresses, key=is_local)


def _checkouts(projects: Sequence[ProjectFolders]) -> tuple[str, str | None]:
    """Choose where this repository is checked out, and the app's if that is another one."""
    elsewhere = {each.app_root: each for each in projects if not each.is_in_app}
    if len(elsewhere) > 1:
        raise ScaffoldError(
            f"the evals test apps in {len(elsewhere)} other repositories, and the workflow can "
            "check out one",
            help="keep each app's evals in a repository of their own, or in the app's",
        )
    return next((each.checkouts() for each in elsewhere.values()), (".", None))


def _node_version(
    documents: Sequence[Document], projects: Sequence[ProjectFolders]
) -> dict[str, str] | None:
    """Return the setting that chooses Node's version, if any app needs Node."""
    setting = None
    for document, folders in zip(documents, projects, strict=True):
        if uses_node(app := wire_app(document.plan)):
            setting = {"node-version": "lts/*"}
            if file := nearest_file(folders.app_root, app, ".nvmrc", ".node-version"):
                own, other = _checkouts(projects)
                checkout = own if folders.is_in_app else other or own
                return {
                    "node-version-file": (checkout / file.relative_to(folders.app_root)).as_posix()
                }
    return setting


def _notes(
    folder: Path,
    documents: Sequence[Document],
    variables: list[str],
    addresses: Addresses,
    url: str,
    app: str | None,
) -> Iterator[str]:
    if variables:
        yield f"Add to the repository's secrets: {', '.join(variables)}."
        yield "Dependabot has secrets of its own. Add them there too, or its pull requests fail."
    if others := sorted(addresses.others - set(variables)):
        yield (
            f"The app also reads {listed(others)}, which CI will not have. "
            "List any that it needs under `credentials.env`, and run this again."
        )
    if required := sorted(addresses.of_models):
        yield (
            f"CI needs {listed(required)} to reach your model, and stops without it. "
            "To use the provider's own address, unset that here and add --force."
        )
    if app:
        yield (
            "Set the repository's variable APP_REPOSITORY to the app's owner/name, and, if that is "
            "private, the secret APP_TOKEN."
        )
    if is_local(url):
        yield (
            "The workflow gets plan-to-eval from a local path, which CI cannot reach. "
            "Run `scaffold workflow --requirement URL`."
        )
    older = [folder / f"eval-{each.plan.name}.yml" for each in documents]
    if names := [relative(path, folder.parents[1]) for path in older if path.exists()]:
        yield f"Delete {listed(names)}, or those evals will run, and be paid for, twice."
