"""The batch APIs of OpenAI and Anthropic: their limits and their wire formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from scaffolder.run.batches.client import Client
from scaffolder.store.batches import Submission

Document = dict[str, Any]

_CLOCK_SKEW = 3600
"""Seconds by which a provider's clock may be behind ours."""


class Result(NamedTuple):
    """What became of one request."""

    custom_id: str
    body: Document | None
    """None unless it succeeded."""
    is_rejected: bool = False
    """Whether the request itself is at fault, so that another batch would not help."""


class Failure(NamedTuple):
    """Why a whole batch was not run."""

    message: str
    is_too_large: bool


class BatchApi(ABC):
    """`batch` is always the provider's own document about one."""

    provider: str
    host: str
    paths: tuple[str, ...]
    """The ends of the paths whose requests it takes."""
    batches: str
    most_requests: int
    most_bytes: int

    def path_of(self, url: str) -> str | None:
        return next((path for path in self.paths if urlsplit(url).path.endswith(path)), None)

    def base_of(self, url: str) -> str:
        return url.partition("?")[0].removesuffix(self.path_of(url) or "")

    def state(self, client: Client, id: str) -> Document:
        batch: Document = client.get(f"{self.batches}/{id}")
        return batch

    def failure(self, batch: Document) -> Failure | None:
        return None

    @abstractmethod
    def line(self, custom_id: str, url: str, body: Document) -> bytes:
        """Write one request as a batch holds it."""

    @abstractmethod
    def create(self, client: Client, submission: Submission, lines: Sequence[bytes]) -> str:
        """Submit a batch, and return its id."""

    @abstractmethod
    def candidates(self, client: Client, submission: Submission) -> list[str]:
        """List the batches that may be this one, whose id was never heard."""

    @abstractmethod
    def has_ended(self, batch: Document) -> bool: ...

    @abstractmethod
    def results(self, client: Client, batch: Document) -> Iterator[Result]: ...

    @abstractmethod
    def delete(self, client: Client, submission: Submission) -> None:
        """Delete all that the provider keeps of a batch that has ended, or that never began."""


class OpenAi(BatchApi):
    provider, host = "openai", "api.openai.com"
    paths, batches = ("/chat/completions", "/responses"), "/batches"
    most_requests, most_bytes = 50_000, 200_000_000

    def line(self, custom_id: str, url: str, body: Document) -> bytes:
        request = {"custom_id": custom_id, "method": "POST", "url": self._endpoint(url)}
        return orjson.dumps(request | {"body": body})

    def create(self, client: Client, submission: Submission, lines: Sequence[bytes]) -> str:
        boundary = submission.token
        start = (
            f'--{boundary}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
            f'--{boundary}\r\nContent-Disposition: form-data; name="file"; '
            f'filename="{_file_name(submission)}"\r\nContent-Type: application/jsonl\r\n\r\n'
        )
        form = b"%b%b\n\r\n--%b--\r\n" % (start.encode(), b"\n".join(lines), boundary.encode())
        file = client.post("/files", form, f"multipart/form-data; boundary={boundary}")
        batch = {
            "input_file_id": file["id"],
            "endpoint": self._endpoint(submission.url),
            "completion_window": "24h",
            "metadata": {"scaffold": submission.token},
        }
        return str(client.post(self.batches, orjson.dumps(batch))["id"])

    def candidates(self, client: Client, submission: Submission) -> list[str]:
        recent = _since(client, f"{self.batches}?limit=100", "after", submission.sent)
        return [
            x["id"] for x in recent if (x.get("metadata") or {}).get("scaffold") == submission.token
        ]

    def has_ended(self, batch: Document) -> bool:
        return batch["status"] in ("completed", "failed", "expired", "cancelled")

    def failure(self, batch: Document) -> Failure | None:
        if batch["status"] != "failed":
            return None
        error = ((batch.get("errors") or {}).get("data") or [{}])[0]
        is_too_large = error.get("code") == "token_limit_exceeded"
        return Failure(error.get("message") or "no reason was given", is_too_large)

    def results(self, client: Client, batch: Document) -> Iterator[Result]:
        for file in filter(None, (batch.get("output_file_id"), batch.get("error_file_id"))):
            for line in client.lines(f"/files/{file}/content"):
                response = line.get("response") or {}
                status, body = response.get("status_code") or 500, response.get("body")
                is_good = status < 300 and body and not body.get("error")
                is_rejected = 400 <= status < 500 and status not in (408, 409, 429)
                yield Result(line["custom_id"], body if is_good else None, is_rejected)

    def delete(self, client: Client, submission: Submission) -> None:
        if submission.id:
            batch = self.state(client, submission.id)
            files = [batch.get(f"{kind}_file_id") for kind in ("input", "output", "error")]
        else:
            recent = _since(client, "/files?purpose=batch", "after", submission.sent)
            files = [x["id"] for x in recent if x["filename"] == _file_name(submission)]
        for file in filter(None, files):
            client.delete(f"/files/{file}")

    def _endpoint(self, url: str) -> str:
        return f"/v1{self.path_of(url)}"


class Anthropic(BatchApi):
    provider, host = "anthropic", "api.anthropic.com"
    paths, batches = ("/messages",), "/messages/batches"
    most_requests, most_bytes = 100_000, 255_000_000

    def line(self, custom_id: str, url: str, body: Document) -> bytes:
        return orjson.dumps({"custom_id": custom_id, "params": body})

    def create(self, client: Client, submission: Submission, lines: Sequence[bytes]) -> str:
        return str(client.post(self.batches, b'{"requests":[%b]}' % b",".join(lines))["id"])

    def candidates(self, client: Client, submission: Submission) -> list[str]:
        # A batch has no name here. Only the ids in its results show whose it is.
        recent = _since(client, f"{self.batches}?limit=100", "after_id", submission.sent)
        alike = [x for x in recent if sum(x["request_counts"].values()) == len(submission.keys)]
        return [x["id"] for x in sorted(alike, key=lambda x: abs(_created(x) - submission.sent))]

    def has_ended(self, batch: Document) -> bool:
        return bool(batch["processing_status"] == "ended")

    def results(self, client: Client, batch: Document) -> Iterator[Result]:
        for line in client.lines(f"{self.batches}/{batch['id']}/results"):
            result = line["result"]
            error = (result.get("error") or {}).get("error") or {}
            is_rejected = error.get("type") == "invalid_request_error"
            yield Result(line["custom_id"], result.get("message"), is_rejected)

    def delete(self, client: Client, submission: Submission) -> None:
        if submission.id:
            client.delete(f"{self.batches}/{submission.id}")


APIS = (OpenAi(), Anthropic())


def api_for(url: str) -> BatchApi | None:
    """Find the API that takes requests of the kind that go to this address."""
    return next((api for api in APIS if api.path_of(url)), None)


def _file_name(submission: Submission) -> str:
    return f"scaffold-{submission.token}.jsonl"


def _since(client: Client, path: str, cursor: str, time: float) -> Iterator[Document]:
    """Go through a list that has its newest first, back to a time."""
    page = client.get(path)
    while True:
        recent = [each for each in page["data"] if _created(each) >= time - _CLOCK_SKEW]
        yield from recent
        if not (recent and page.get("has_more")) or len(recent) < len(page["data"]):
            return
        page = client.get(f"{path}&{cursor}={recent[-1]['id']}")


def _created(document: Document) -> float:
    at = document["created_at"]
    return datetime.fromisoformat(at).timestamp() if isinstance(at, str) else float(at)
