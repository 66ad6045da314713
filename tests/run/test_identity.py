"""What makes two requests the same."""

import gzip
import json
from types import SimpleNamespace

import pytest

from scaffolder.models.exchange import Exchange
from scaffolder.run.exchanges.identity import Identities, public_url, stable_body

URL = "https://api.example.test/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "It is 10:15. Hello"}]}
HEADERS = {"Authorization": "Bearer one", "Content-Type": "application/json"}

NO_SECRETS = SimpleNamespace(labels_in=lambda text: [])


def identity(url=URL, body=BODY, headers=HEADERS, method="POST", volatile=(), model=True):
    sent = Exchange(url, json.dumps(body).encode(), method=method, headers=list(headers.items()))
    return Identities(volatile, NO_SECRETS).of(sent, asks_a_model=model)


@pytest.mark.parametrize(
    "change",
    [
        {"headers": HEADERS | {"Authorization": "Bearer rotated"}},
        {"headers": {name.lower(): value for name, value in reversed(HEADERS.items())}},
        {"headers": HEADERS | {"traceparent": "00-1", "X-Stainless-Retry-Count": "2"}},
        {"headers": HEADERS | {"User-Agent": "sdk/2", "Idempotency-Key": "7"}},
        {"headers": HEADERS | {"Cookie": "set_by_an_earlier_response=1"}},
        {"body": dict(reversed(BODY.items()))},
        {"body": BODY | {"user": "u1", "metadata": {"run": 1}, "prompt_cache_key": "k"}},
        {"url": URL.replace(".test", ".test:443") + "?key=secret"},
    ],
    ids=str,
)
def test_what_cannot_change_an_answer_does_not_count(change):
    assert identity(**change) == identity()


@pytest.mark.parametrize(
    "change",
    [
        {"headers": HEADERS | {"anthropic-beta": "long-context"}},
        {"headers": HEADERS | {"X-Never-Heard-Of": "1"}},
        {"headers": {"Content-Type": "application/json"}},
        {"body": BODY | {"temperature": 0}},
        {"url": URL + "?api-version=2"},
        {"url": URL.replace("api.", "eu.")},
        {"method": "PUT"},
    ],
    ids=str,
)
def test_anything_else_counts(change):
    assert identity(**change) != identity()


def test_a_headers_value_and_the_order_of_a_schemas_properties_count():
    one, other = (identity(headers={"X-Region": region}) for region in ("north", "south"))
    assert one != other
    one, other = (identity(body={"schema": dict.fromkeys(order)}) for order in ("ab", "ba"))
    assert one != other


def test_a_tools_user_and_key_say_what_it_is_to_look_up():
    assert identity(body={"user": 1}, model=False) != identity(body={"user": 2}, model=False)
    assert identity(URL + "?key=a", model=False) != identity(URL + "?key=b", model=False)


def test_only_the_volatile_text_is_passed_over():
    def at(text):
        return identity(body={"messages": [{"content": text}]}, volatile=[r"\d\d:\d\d"])

    assert at("It is 10:15. Hello") == at("It is 11:45. Hello") != at("It is 10:15. Bye")


def test_a_stored_address_has_no_login_and_no_key():
    url = "https://me:pw@Api.test/v1?api_key=1&alt=sse&X-Amz-Signature=2#part"
    assert public_url(url) == "https://api.test/v1?alt=sse"


def test_a_zipped_body_and_a_form_are_the_same_each_time():
    assert stable_body(gzip.compress(b"{}", mtime=1)) == stable_body(gzip.compress(b"{}", mtime=2))
    one, other = (b"--%b\r\nfile\r\n--%b--" % (mark, mark) for mark in (b"abc", b"xyz"))
    assert stable_body(one) == stable_body(other) != stable_body(one.replace(b"file", b"other"))
