"""One request to a model, as a worker observed it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Request:
    """Holds no header and no text of the prompt. None means that it was not observed."""

    requested: str | None = None
    """The model that the request named."""
    answered: str | None = None
    """The model that the response named."""
    digest: str = ""
    """A hash of the body, to tell whether two arms sent the same thing."""
    status: int | None = None
    """None when no response came."""
    error: str | None = None
    """Why it failed, also when a stream broke after a 200."""
    retry_after: float | None = None
    input_tokens: int | None = None
    """Every input token, those read from or written to the provider's cache included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None
