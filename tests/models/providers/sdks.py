"""The providers' SDKs. They take seconds to import, so only a test that runs may ask for one."""

from functools import cache
from importlib import import_module as sdk

from pydantic import TypeAdapter


@cache
def _events():
    return TypeAdapter(sdk("anthropic.types.beta").BetaRawMessageStreamEvent)


def accumulated(events):
    """The message that Anthropic's SDK makes of a stream."""
    message, buffers = None, {}
    for event in map(_events().validate_python, events):
        message = sdk("anthropic.lib.streaming._beta_messages").accumulate_event(
            event=event, current_snapshot=message, request_headers={}, json_bufs=buffers
        )
    return message.to_dict()
