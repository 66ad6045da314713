"""The proxies that an app's variables name, for requests that are sent in its place."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def proxies_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the proxy for `http` and for `https`, and under `no` the hosts that have none."""
    found = {
        kind: environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY")
        for kind in ("http", "https", "no")
    }
    return {kind: value for kind, value in found.items() if value}


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    # It brings in TLS and mail parsing, which a Python app's run never needs.
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    address, proxies = urlsplit(url), proxies_in(environment)
    is_direct = proxy_bypass_environment(address.netloc.rpartition("@")[2], proxies)
    return None if is_direct else proxies.get(address.scheme)
