import json
import tracemalloc

import pytest

from scaffolder.cases.case import dataset_fingerprint
from scaffolder.cases.fixtures import escape_fixtures
from scaffolder.experiment import Cases
from scaffolder.worker.input_files import InputFiles

FILES = {"types": {"message": "bytes"}}


def test_the_key_and_the_fingerprint_follow_the_content(load, tmp_path):
    seen = []
    for content in (b"\xff1", b"\xff2", b"\xff1"):
        (tmp_path / "my scan.pdf").write_bytes(content)
        cases = load("message\n@my scan.pdf \n", **FILES)
        seen.append((cases[0].key, dataset_fingerprint(cases)))
    assert seen[0] == seen[2] and not set(seen[0]) & set(seen[1])


def test_files_in_lists_and_records_reach_the_app_and_are_written_back_as_typed(load, tmp_path):
    (tmp_path / "a#1.png").write_bytes(b"\x00a")
    record = {"message": {"pages": ["@a#1.png"], "cover": "", "note": "a#1.png"}}
    settings = {"types": {"message.pages": "bytes", "message.cover": "path"}}
    [case] = load(json.dumps(record), "cases.jsonl", **settings)
    spec = Cases(files=[], inputs={"order": "message"}, **settings)
    opened = InputFiles(str(tmp_path), spec.file_inputs, pytest.fail).opener(print)
    given = opened({"order": case.fields["message"]})
    assert given == {"order": {"pages": [b"\x00a"], "cover": None, "note": "a#1.png"}}
    assert escape_fixtures(case.fields, spec)["message"]["pages"] == ["@a#1.png"]


@pytest.mark.parametrize(
    ("cell", "rule", "said"),
    [
        ("a.png", "bad-value", "write `@`"),
        ("@gone.png", "missing-fixture", "there is no fixture"),
        ("@../a.png", "missing-fixture", "outside the plan's folder"),
        ("@.env", "missing-fixture", "is a hidden file"),
        ("@lfs.png", "lfs-pointer", "git lfs pull"),
    ],
)
def test_a_cell_that_names_no_usable_file_is_reported(fault, tmp_path, cell, rule, said):
    (tmp_path / "lfs.png").write_text("version https://git-lfs.github.com/spec/v1\n")
    found = fault(f"message\n{cell}\n", **FILES)
    assert found[0] == rule and said in found[2]


def test_an_image_in_a_text_field_names_the_type_to_declare(fault, tmp_path):
    (tmp_path / "a.pdf").write_text("%PDF-1.4")
    assert "`path` or `bytes`" in fault("message\n@a.pdf\n")[2]


def test_no_file_is_held_in_memory(load, tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.png").write_bytes(bytes(2**20))
    rows = "message\n" + "".join(f"@{n}.png\n" for n in range(20))
    load(rows, **FILES)
    tracemalloc.start()
    try:
        load(rows, **FILES)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
