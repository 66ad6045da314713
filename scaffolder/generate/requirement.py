"""Where a generated project gets its runtime. Never by name: no index holds it."""

import json
import re
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scaffolder.errors import ScaffoldError

DISTRIBUTION = "plan-to-eval"
_URL = re.compile(r"(file|https?|(git|hg)\+(file|https?|ssh))://[^\s;\[\]]+")


def installed_from() -> str | None:
    """Return the address that this copy was installed from (PEP 610), if one was recorded."""
    try:
        record = distribution(DISTRIBUTION).read_text("direct_url.json")
    except PackageNotFoundError:
        return None
    return recorded_url(json.loads(record)) if record else None


def recorded_url(record: dict[str, Any]) -> str:
    url = without_credentials(record["url"])
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return url


def parse_requirement(typed: str) -> str:
    """Read the address in `--requirement`: a URL, `plan-to-eval @ URL`, or a path that exists."""
    url = re.sub(rf"^{DISTRIBUTION}(\[.*?\])?\s*@\s*", "", typed.strip())
    if _URL.fullmatch(url):
        return without_credentials(url)
    if url and Path(url).exists():
        return Path(url).resolve().as_uri()
    # The value may hold a token, so it is not repeated.
    raise ScaffoldError(
        "--requirement is neither a URL nor an existing path",
        help="give a wheel's URL, or a repository as `git+https://HOST/PATH@COMMIT`",
    )


def without_credentials(url: str) -> str:
    """Drop a login and a query, where tokens go. The `git@` of an SSH address is no secret."""
    url = re.sub(r"\?[^#]*", "", url)
    address = urlsplit(url)
    login, at, _ = address.netloc.rpartition("@")
    is_account = address.scheme.endswith("ssh") and ":" not in login
    return url if is_account else url.replace(f"//{login}{at}", "//", 1)


def direct_reference(url: str, extra: str | None = None) -> str:
    # The pip that comes with Python 3.11 refuses a repository's URL that has no host.
    url = url.replace("+file:///", "+file://localhost/", 1)
    return f"{DISTRIBUTION}[{extra}] @ {url}" if extra else f"{DISTRIBUTION} @ {url}"


def is_local(url: str) -> bool:
    return url.partition(":")[0].endswith("file")
