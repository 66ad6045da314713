"""One request to a model, as it was read from its exchange."""

from dataclasses import dataclass
from typing import Literal

Task = Literal["generation", "embedding", "rerank", "unknown"]

PriceContext = tuple[tuple[str, str], ...]

MAIN_COUNTS = (
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("cache_write_1h_tokens", "web_searches"),
)
"""The fields of `Request` that are counts, named as genai-prices names its units."""


@dataclass(frozen=True, slots=True)
class Request:
    """The facts of one request and its response, with no header and no text.

    For example, `Request("gpt-4o", "gpt-4o-2024-08-06", status=200, input_tokens=310)`. A field
    is None if it was not observed.
    """

    requested: str | None = None
    """The model that the request named."""
    answered: str | None = None
    """The model that the response named."""
    digest: str = ""
    """A hash of the body, to tell whether two arms sent the same thing."""
    status: int | None = None
    """None when no response came."""
    error: str | None = None
    """Why it failed, also after a 200: the provider's code or the exception's class name."""
    retry_after: float | None = None
    input_tokens: int | None = None
    """Every input token, those read from or written to the provider's cache included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None
    """Reasoning included."""
    host: str | None = None
    """Where it went, such as `api.openai.com`. With the port unless that is 80 or 443."""
    request_bytes: int = 0
    """The size of the request's body."""
    max_output_tokens: int | None = None
    """The request's own cap on output, times the number of answers that it asks for."""
    cache_write_1h_tokens: int = 0
    """The share of `cache_write_tokens` that is kept for an hour, at a higher price."""
    web_searches: int = 0
    """Searches that the provider ran, and bills one by one."""
    reported_cost: float | None = None
    """Dollars, where the response itself says what it cost."""
    task: Task = "generation"
    """`unknown` is a request of no known shape to a model's host. It has no usage, so no cost."""
    finish: Literal["length", "refusal"] | None = None
    """Set if a token cap cut the answer, or if the model or a filter declined to give one."""
    provider_lookup: bool = False
    """Whether the provider consults something that can change: the web, a stored file or prompt."""
    is_complete: bool = False
    """Whether the answer's closing event arrived, or all of a body that is no stream."""
    response_id: str | None = None
    """The id by which later requests can refer to what the provider keeps of this one."""
    is_pending: bool = False
    """Whether the provider goes on with the answer in the background."""
    other_counts: tuple[tuple[str, float], ...] = ()
    """Finer counts that may have prices of their own, such as `input_audio_tokens`."""
    extra_passes: tuple["Request", ...] = ()
    """Work that the counts leave out, such as a compaction. Each may be by another model."""
    price_context: PriceContext = ()
    """What sets another price, such as `("service_tier", "flex")` or `("processing", "batch")`."""
    unpriced: str | None = None
    """What in its usage is not understood or has no price, so that its cost is unknown."""

    @property
    def succeeded(self) -> bool:
        return self.status is not None and self.status < 400 and self.error is None

    @property
    def failed(self) -> bool:
        """Tell whether it failed. One that the app cancelled has neither failed nor succeeded."""
        return self.error is not None or (self.status or 0) >= 400

    @property
    def billed(self) -> bool:
        """Tell whether a model began to answer, even if the answer then broke off."""
        return self.status is not None and self.status < 400
