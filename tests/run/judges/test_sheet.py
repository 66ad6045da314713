import json

import pytest

from support.judged_project import (
    CASES,
    MESSAGES,
    NEW,
    read_sheet,
    shown,
    with_labels,
    write_sheet,
)
from support.repos import write


def test_a_filled_in_sheet_corrects_the_judge_and_stays_with_its_outputs(project, server):
    odd = ["=please", "please\nwait ", {"say": "please"}, "'=please'", "please, \N{SNOWMAN}"]
    project.create(new=NEW | dict(zip(MESSAGES[4:], odd, strict=False))).run()
    said = project.command("label", "--cases", 11, expect=0).stdout
    assert "  human: {file: labels.csv, reason: reason}" in said

    path = project.folder / "labels.csv"
    rows = read_sheet(path)
    ids = list(dict.fromkeys(row["case_id"] for row in rows))
    assert len(ids) == 11
    assert ids != sorted(ids)
    assert len(rows) == sum(1 if id < "m04" else 2 for id in ids)
    firsts = {id: next(row["output"] for row in rows if row["case_id"] == id) for id in ids}
    assert {output == "go away" for id, output in firsts.items() if id >= "m04"} == {True, False}
    assert not any(word in path.read_text() for word in ("baseline", "So it reads", "hidden"))
    assert not any(row["output"].startswith("=") for row in rows)

    for row in rows:
        row["label"] = "Pass" if "please" in row["output"] else "FAIL"
        row["output"] = row["output"].replace("\n", "\r\n").replace('": "', '":"').strip()
    write_sheet(path, rows, delimiter=";")
    filled = path.read_bytes()
    assert "--out" in project.command("label", expect=2).stderr
    assert "--out" in project.command("label", "--out", "cases.csv", expect=2).stderr
    assert (path.read_bytes(), (project.folder / "cases.csv").read_text()) == (filled, CASES)

    result = project.edit(with_labels()).run()
    assert result["calls"]["judge_made"] == 0
    assert result["judges"][0]["standing"] == "validated"
    assert result["comparisons"]["candidate"]["raw"]["delta"] == pytest.approx(8 / 12)
    assert all(label.random and label.rows for label in project.table.labels)

    write(project.root, {"replies.json": json.dumps(dict.fromkeys(MESSAGES, "please, anew"))})
    rows[0]["label"] = "fail" if rows[0]["label"] == "Pass" else "pass"
    write_sheet(path, rows)
    result = project.run()
    assert (result["judges"][0]["accuracy"]["labels"], result["judges"][0]["disagreed"]) == (
        len(rows),
        1,
    )
    assert not any("candidate" in label.rows for label in project.table.labels)
    assert result["comparisons"]["candidate"]["raw"] is None


def test_a_sheet_does_not_speak_for_many_cases_that_were_added_later(project):
    def use_cases(count):
        write(project.folder, {"cases.csv": "".join(CASES.splitlines(True)[: count + 1])})
        result = project.run(expect=None)
        is_told = any("was drawn from 10 cases" in note for note in result["notes"])
        return {label.random for label in project.table.labels}, is_told

    project.create()
    use_cases(10)
    project.command("label", expect=0)
    path = project.folder / "labels.csv"
    write_sheet(path, [row | {"label": "pass"} for row in read_sheet(path)])
    project.edit(with_labels())
    assert [use_cases(11), use_cases(12)] == [({True}, False), ({False}, True)]


def test_a_holdout_case_is_neither_judged_in_a_dev_run_nor_put_on_a_sheet(project, server):
    splits = ["dev"] * 8 + ["holdout"] * 4
    cases = "id,message,split\n" + "".join(
        f"m{n:02},{MESSAGES[n]},{split}\n" for n, split in enumerate(splits)
    )
    labels = "id,message,output,label,reason\nm00,,old,no,\nm10,,old,no,\n,message 11,old,no,\n"
    project.create(
        with_labels(),
        ("  id: id\n", "  id: id\n  splits: {field: split}\n"),
        files={"cases.csv": cases, "labels.csv": labels},
    )
    dev = project.run()["id"]
    assert {shown(r, 'field name="message"') for r in server.requests[1:]} == set(MESSAGES[:8])
    [label] = project.table.labels
    assert (label.case_id, label.judge_passed, label.rows, label.random) == (
        "m00",
        False,
        {},
        False,
    )

    project.run("--split", "holdout")
    assert len(project.table.labels) == 3
    refused = project.command("label", "--run", project.table.run.id, "--out", "new.csv", expect=2)
    assert "is sealed" in refused.stderr
    assert dev in project.command("label", "--out", "new.csv", expect=0).stdout
    project.command("label", "--run", dev, "--out", "new.csv", "--seed", 1, expect=0)
    assert {row["message"] for row in read_sheet(project.folder / "new.csv")} == set(MESSAGES[:8])


def test_a_bad_label_stops_a_run_before_any_call(project, server):
    project.create(with_labels("{file: l.csv}"), files={"l.csv": "id,output,label\nm01,Hi,pass\n"})
    write(project.folder, {"l.csv": "id,output,label\nm01,Hi,unsure\n"})
    assert "l.csv:2" in project.command(expect=2).stderr
    assert not server.requests
