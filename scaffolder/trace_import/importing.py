"""Importing exports: spans wait on disk until their traces are whole, then cases are written."""

import marshal
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import count
from pathlib import Path
from typing import IO

from scaffolder.cases.case import Record
from scaffolder.cases.fixtures import MAX_CASE_BYTES, escape_fixtures
from scaffolder.cases.formats.writing import to_json
from scaffolder.errors import Location, ScaffoldError
from scaffolder.experiment import Cases
from scaffolder.files import replacing
from scaffolder.phrases import counted
from scaffolder.trace_import.assembling import assemble
from scaffolder.trace_import.exports import DAMAGED, read_export
from scaffolder.trace_import.scrubbing import Scrubber
from scaffolder.trace_import.sources import read_spans
from scaffolder.trace_import.span import Span

NOT_JSON = "that could not be parsed"
UNKNOWN = "of no known format"
MALFORMED = "with fields of the wrong shape"
NO_CONTENT = "whose messages were not recorded"
NO_MESSAGE = "with no message from a user"
TOO_LARGE = "too large or too deeply nested for a case"
REPEAT = "that exactly repeated an earlier one"

Report = Callable[[str, float], None]
"""Receives the name of a stage, and the share of it that is done."""

_TRACES_PER_REPORT = 500
_CONTENT = ("messages", "inputs", "logged_output", "tool_calls", "feedback")
"""Two traces that agree in these fields are exact repeats."""
_WRONG_SHAPE = (AttributeError, IndexError, KeyError, TypeError, ValueError, OverflowError)
_NAMING_FIELDS = Cases(files=(), inputs={}, id="id", resample="session")
_HELP = {
    NO_CONTENT: "have your tracing record the messages. For OpenTelemetry, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, and import its logs with its spans. For "
    "Langfuse's API, ask for `fields=io`",
    UNKNOWN: "give OTLP JSON, an export of Langfuse or LangSmith, or JSON Lines in which each line "
    "has `messages`, or an `input`",
}


@dataclass
class Imported:
    cases: int = 0
    keys_removed: int = 0
    skipped_records: Counter[str] = field(default_factory=Counter)
    skipped_traces: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """For each reason to skip, the first place or trace that had it."""

    def skip_record(self, why: str, at: Location) -> None:
        self.skipped_records[why] += 1
        self.examples.setdefault(why, str(at))

    def skip_trace(self, why: str, trace: str) -> None:
        self.skipped_traces[why] += 1
        if trace:
            self.examples.setdefault(why, trace)

    def skips(self) -> list[str]:
        """Say what was skipped and why, the commonest first."""
        return [
            f"{counted(number, noun)} {why}"
            + (f", such as {self.examples[why]}" if why in self.examples else "")
            for noun, counts in (("trace", self.skipped_traces), ("record", self.skipped_records))
            for why, number in counts.most_common()
        ]


def import_traces(files: Sequence[Path], out: Path, report: Report) -> Imported:
    """Write one case for each trace to a new JSON Lines file."""
    if out.suffix.lower() not in (".jsonl", ".ndjson"):
        message = f"{out.name} cannot hold conversations"
        raise ScaffoldError(message, help="end the name after --out in .jsonl")
    if os.path.lexists(out):
        raise ScaffoldError(f"{out} is there already", help="name a new file with --out")
    imported = Imported()
    # With no name, SQLite's file is private, and is gone even if the process is killed.
    with closing(sqlite3.connect("")) as spool, replacing(out) as scratch:
        try:
            spool.execute("CREATE TABLE spans (trace, span)")
            spool.executemany("INSERT INTO spans VALUES (?, ?)", _rows(files, imported, report))
            with scratch.open("wb") as file:
                _write_cases(_traces(spool, report), file, imported)
        except sqlite3.OperationalError as error:
            raise ScaffoldError(
                f"the spans do not fit in the temporary folder: {error}",
                help="free some space, or set SQLITE_TMPDIR to a folder that has more",
            ) from error
        if not imported.cases:
            raise _nothing_found(imported)
    return imported


def _rows(
    files: Sequence[Path], imported: Imported, report: Report
) -> Iterator[tuple[bytes | int, bytes]]:
    """Yield each span of the files, under the key of its trace."""
    sizes = [path.stat().st_size if path.is_file() else 0 for path in files]
    alone = count()

    def advance(before: int, position: int) -> None:
        report("reading", (before + position) / (sum(sizes) or 1))

    for n, path in enumerate(files):
        for line, record in read_export(path, partial(advance, sum(sizes[:n]))):
            try:
                spans = None if record is DAMAGED else read_spans(record)
                rows = [(_bytes(x.trace) or next(alone), _packed(x)) for x in spans or ()]
            except (*_WRONG_SHAPE, RecursionError):
                imported.skip_record(MALFORMED, Location(path, line))
                continue
            if spans is None:
                why = NOT_JSON if record is DAMAGED else UNKNOWN
                imported.skip_record(why, Location(path, line))
            yield from rows


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _packed(span: Span) -> bytes:
    return marshal.dumps(tuple(span))


def _traces(spool: sqlite3.Connection, report: Report) -> Iterator[list[Span]]:
    """Yield the spans of each trace, in the order in which the traces first appeared."""
    spool.execute("CREATE INDEX by_trace ON spans (trace)")
    [(total,)] = spool.execute("SELECT max(rowid) FROM spans")
    first_seen = "SELECT trace, min(rowid) FROM spans GROUP BY trace ORDER BY 2"
    for n, (trace, place) in enumerate(spool.execute(first_seen)):
        if not n % _TRACES_PER_REPORT:
            report("writing", place / total)
        rows = spool.execute("SELECT span FROM spans WHERE trace = ? ORDER BY rowid", (trace,))
        spans = [Span._make(marshal.loads(packed)) for (packed,) in rows]
        whole = [span for span in spans if span.kind == "trace"]
        if len(whole) < 2:
            yield spans
        else:  # A plain log may use one id for several calls.
            parts = [span for span in spans if span.kind != "trace"]
            yield from ([span, *parts] for span in whole)


def _write_cases(traces: Iterator[list[Span]], file: IO[bytes], imported: Imported) -> None:
    scrubber = Scrubber(os.environ)
    contents: set[int] = set()
    ids: set[int] = set()
    for spans in traces:
        trace, removed_before = spans[0].trace, scrubber.removed
        if isinstance(case := _case(spans, scrubber), str):
            imported.skip_trace(case, trace)
            continue
        content = _hash(to_json([case.get(name) for name in _CONTENT]))
        if content in contents:
            imported.skip_trace(REPEAT, trace)
            continue
        id = _bytes(trace).decode().strip()
        if not id or _hash(id) in ids:
            id = f"{id}{'-' if id else 't'}{content:016x}"
        line = _line({"id": id, **case, "session": case["session"] or id})
        if len(line) > MAX_CASE_BYTES:
            imported.skip_trace(TOO_LARGE, trace)
            continue
        file.write(line)
        contents.add(content)
        ids.add(_hash(id))
        imported.cases += 1
        imported.keys_removed += scrubber.removed - removed_before


def _case(spans: list[Span], scrubber: Scrubber) -> Record | str:
    """Make a trace's case, or say why it has none."""
    try:
        if case := assemble(spans):
            return scrubber.scrubbed_case(case)
    except RecursionError:
        return TOO_LARGE
    except _WRONG_SHAPE:
        return MALFORMED
    calls = [span for span in spans if span.kind == "model"]
    return NO_CONTENT if calls and all(call.input is None for call in calls) else NO_MESSAGE


def _line(case: Record) -> bytes:
    line = to_json(case)
    if '"@' in line:  # A user's `@notes.txt` must not read that file when the case is loaded.
        line = to_json(escape_fixtures(case, _NAMING_FIELDS))
    return f"{line}\n".encode()


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def _nothing_found(imported: Imported) -> ScaffoldError:
    reasons = (imported.skipped_traces + imported.skipped_records).most_common(1)
    return ScaffoldError(
        f"no case could be made: {'; '.join(imported.skips()) or 'the export is empty'}",
        help=_HELP.get(reasons[0][0] if reasons else UNKNOWN, _HELP[UNKNOWN]),
    )
