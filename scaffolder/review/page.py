"""The review's page: served with none of its items, or as one file that holds them all."""

import zlib
from base64 import b64encode
from dataclasses import asdict
from math import ceil
from pathlib import Path
from string import Template
from typing import Any

from scaffolder.report.page.markup import script_json, source_hash, template, text
from scaffolder.review.items import Item
from scaffolder.review.merging import FORMAT, VERSION
from scaffolder.review.review import Review

BATCH = 20
"""Items are read in batches, so the page opens as fast with ten thousand as with ten."""

_SCRIPTS = ("report/values.js", "review/answers.js", "review/item_view.js", "review/review.js")


def served_page(review: Review, reviewer: str) -> str:
    head = {"reviewer": reviewer, "file": review.path.name, "answers": saved_answers(review)}
    return _page(review, head, "", connect="'self'")


def page_for_colleague(review: Review) -> str:
    """Draw a page that needs no server. It holds nobody's answers, so a second opinion is blind."""
    sent_back = {"format": FORMAT, "version": VERSION, "scope": review.scope.model_dump()}
    packed = (zlib.compress(batch(review, n), level=3) for n in range(batches(review)))
    items = b"\n".join(map(b64encode, packed)).decode()
    return _page(review, {"sentBack": sent_back}, items, connect="'none'")


def is_review_page(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2000)
    return not start or b"<title>Review | " in start


def saved_answers(review: Review) -> dict[str, list[dict[str, Any]]]:
    return {key: [each.model_dump() for each in own] for key, own in review.answers().items()}


def batches(review: Review) -> int:
    return ceil(len(review.keys) / BATCH)


def batch(review: Review, number: int) -> bytes:
    """Encode some items as JSON, by key."""
    keys = review.keys[number * BATCH : (number + 1) * BATCH]
    return script_json({key: _as_data(review.item(key)) for key in keys})


def _as_data(item: Item) -> dict[str, Any]:
    """Unlike `asdict`, copy none of the user's data."""
    parts = {"steps": list(map(vars, item.steps)), "outputs": list(map(vars, item.outputs))}
    return vars(item) | parts


def _page(review: Review, own: dict[str, Any], items: str, connect: str) -> str:
    head = {
        "id": review.id,
        "title": review.title,
        "keys": review.keys,
        "batch": BATCH,
        "labels": review.labels,
        "fields": list(map(asdict, review.answer_fields)),
        "canPin": review.can_pin,
        "of": review.scope.of,
    }
    style, script = template("report/base.css", "review/style.css"), template(*_SCRIPTS)
    return Template(template("review/page.html")).substitute(
        title=text(review.title),
        question=text(review.question),
        head=script_json(head | own).decode(),
        items=items,
        connect=connect,
        style=style,
        style_hash=source_hash(style),
        script=script,
        script_hash=source_hash(script),
    )
