"""Getting a CI run's results to people: the pull request's comment, and the history."""

import json
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from scaffolder.errors import ScaffoldError
from scaffolder.files import read_text, write_text
from scaffolder.history.entries import entries_with_records
from scaffolder.plan.schema import Plan
from scaffolder.report.page.html_page import without_traces
from scaffolder.report.publishing import Reports
from scaffolder.store.run_records import FILE, append_record

SUMMARY = "summary.md"
MAX_COMMENT = 60_000
"""In bytes. GitHub refuses a comment of more than 65,536 characters."""

_MARKER = "<!-- plan-to-eval comment -->"
_PAGE = 100
_TIMEOUT = 30
_NOT_RUN = "## The evals did not run\n\nThe job failed before them. Its log says why.\n"


def collect_results(root: Path, projects: Mapping[Path, Plan], artifact: Path) -> str:
    """Copy each eval's run records and page beside the summary in `artifact`, and return that."""
    for project, plan in projects.items():
        copies, latest = artifact / project.relative_to(root), Reports(project).page
        if (project / FILE).is_file():
            write_text(copies / FILE, read_text(project / FILE))
        if latest.is_file():
            page, keeps_traces = read_text(latest), plan.ci and plan.ci.upload_traces
            write_text(copies / latest.name, page if keeps_traces else without_traces(page))
    # An earlier commit's verdict must not stay on the pull request as if it were this one's.
    if not (artifact / SUMMARY).exists():
        write_text(artifact / SUMMARY, _NOT_RUN)
    return read_text(artifact / SUMMARY)


def import_records(artifact: Path, root: Path, projects: Iterable[Path]) -> dict[Path, int]:
    """Add a downloaded artifact's records to each eval's history, and count the new ones."""
    added = {}
    for project in projects:
        source = artifact / project.relative_to(root)
        if (source / FILE).is_file():
            known = {(entry.kind, entry.id) for entry, _ in entries_with_records(project)}
            offered = entries_with_records(source)
            new = [record for entry, record in offered if (entry.kind, entry.id) not in known]
            for record in new:
                append_record(project, record)
            added[project] = len(new)
    if not added:
        raise ScaffoldError(
            f"{artifact} holds no {FILE} of this repository's evals",
            help="give the folder that the workflow's artifact was unpacked into",
        )
    return added


@dataclass(frozen=True)
class PullRequest:
    """The pull request that a GitHub job runs for. `api` is its repository's address."""

    api: str
    number: int
    commit: str
    run_url: str
    token: str = field(repr=False)

    @classmethod
    def of_job(cls, env: Mapping[str, str]) -> "PullRequest | None":
        """Read a job's variables. None unless a pull request that it may comment on started it."""
        if env.get("GITHUB_EVENT_NAME") != "pull_request":
            return None
        try:
            event = json.loads(read_text(Path(env["GITHUB_EVENT_PATH"])))["pull_request"]
            name = env["GITHUB_REPOSITORY"]
            if (event["head"].get("repo") or {}).get("full_name", name) != name:
                return None  # A fork's token cannot write.
            return cls(
                api=f"{env['GITHUB_API_URL']}/repos/{name}",
                number=event["number"],
                commit=event["head"]["sha"],
                run_url=f"{env['GITHUB_SERVER_URL']}/{name}/actions/runs/{env['GITHUB_RUN_ID']}",
                token=env["GITHUB_TOKEN"],
            )
        except (KeyError, ValueError) as error:
            raise ScaffoldError(
                f"the job does not describe its pull request: {error}",
                help="run this as `scaffold workflow` writes it, with GITHUB_TOKEN set",
            ) from error

    def show(self, summary: str) -> None:
        """Put the summary in the workflow's one comment, which is made if there is none."""
        comment = {"body": self._body(summary)}
        # Anyone can type the marker, and a reply that quotes the comment holds it too.
        ours = (
            each["id"]
            for each in self._comments()
            if (each.get("user") or {}).get("type") == "Bot" and each["body"].startswith(_MARKER)
        )
        if id := next(ours, None):
            self._request("PATCH", f"issues/comments/{id}", comment)
        else:
            self._request("POST", f"issues/{self.number}/comments", comment)

    def _body(self, summary: str) -> str:
        if len(summary.encode()) > MAX_COMMENT:
            start = summary.encode()[:MAX_COMMENT].decode(errors="ignore").rpartition("\n")[0]
            summary = (
                f"{start}\n\nThe rest is too long for a comment. It is in the run's summary.\n"
            )
        source = f"For commit {self.commit}, from [this run]({self.run_url})."
        return f"{_MARKER}\n{summary}\n---\n{source}\n"

    def _comments(self) -> Iterator[dict[str, Any]]:
        for page in count(1):
            found = self._request(
                "GET", f"issues/{self.number}/comments?per_page={_PAGE}&page={page}"
            )
            yield from found
            if len(found) < _PAGE:
                return

    def _request(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self.api}/{path}", data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
                return json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            is_refused = isinstance(error, HTTPError) and error.code in (401, 403, 404)
            fix = "give the job `pull-requests: write`" if is_refused else "run the job again"
            raise ScaffoldError(
                f"cannot comment on the pull request: {error}",
                help=f"{fix}. The verdicts are in the run's summary",
            ) from error
