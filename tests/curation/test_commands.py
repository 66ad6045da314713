import json
from collections import Counter

import pytest

from scaffolder.cases.loader import load_cases
from scaffolder.plan.document import read_plan
from scaffolder.plan.wiring import wire_cases
from scaffolder.store.database import open_database
from scaffolder.store.row import Row, Usage
from scaffolder.store.stored_tables import save_table
from scaffolder.store.table import ArmRows, RunFacts, Table
from support.commands import scaffold

PLAN = "# An unfinished plan.\nname: router\ndata:\n  source: {sampled: {from: A test}}\n"
DATA = "  cases: cases.csv  # Kept.\n  inputs: [message]\n  category: kind\n"
SAMPLE = ("cases", "sample", "traces.csv", "--input", "message", "--category", "kind")


def table(header, rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows])


def cases_of(folder):
    return load_cases(wire_cases(read_plan(folder / "plan.yaml").plan), folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_sample_is_balanced_and_loads_with_the_settings_that_it_prints(tmp_path):
    rows = [(f"@a/private{n // 2}.txt", "abc"[n % 3], n // 4, "x") for n in range(300)]
    rows += [("=rare", "d", "z", "x"), ("unsorted", "", "z", "x")]
    (tmp_path / "traces.csv").write_text(table("message,kind,user,label", rows))
    said = scaffold(*SAMPLE, "--family", "user", cwd=tmp_path, expect=0).stdout
    assert "d (15)" in said
    assert "private" not in said
    (tmp_path / "plan.yaml").write_text(PLAN + said.partition("in the plan:\n")[2])
    cases = cases_of(tmp_path)
    counts = {(kind, split): 8 for kind in "abc" for split in ("dev", "holdout")}
    assert Counter((c.get("kind"), c.split) for c in cases) == counts | {("d", "dev"): 1}
    assert len({case.inputs["message"] for case in cases} & {row[0] for row in rows}) == 49
    assert {(c.get("label"), c.get("case_label"), c.get("reason")) for c in cases} == {
        ("x", "", "")
    }


def test_a_sample_depends_on_the_seed_alone_and_never_replaces_a_file(tmp_path):
    rows = [(n, "a") for n in range(100)]
    for name, order, seed in (("a.csv", 1, 0), ("b.csv", -1, 0), ("c.csv", 1, 1)):
        (tmp_path / "traces.csv").write_text(table("message,kind", rows[::order]))
        scaffold(*SAMPLE, "--out", name, "--seed", seed, cwd=tmp_path, expect=0)
    files = contents(tmp_path)
    assert files["a.csv"] == files["b.csv"] != files["c.csv"]
    scaffold(*SAMPLE, "--out", "c.csv", cwd=tmp_path, expect=2)
    assert contents(tmp_path) == files


@pytest.mark.parametrize("splits", ["", "  splits:\n    by: user  # Mine.\n"])
def test_split_meets_the_shares_and_later_moves_no_family(tmp_path, splits):
    rows = [(n, "ab"[n % 50 < 10], f"{n % 50:03}") for n in range(200)]
    (tmp_path / "cases.csv").write_text(table("message,kind,user", rows))
    (plan := tmp_path / "plan.yaml").write_text(PLAN + DATA + splits)
    scaffold("cases", "split", *(() if splits else ("--by", "user")), cwd=tmp_path, expect=0)
    assert plan.read_text().startswith(PLAN + DATA + splits)
    before = cases_of(tmp_path)
    assert Counter(c.split for c in before) == {"train": 40, "dev": 80, "holdout": 80}
    rare = Counter(case.split for case in before if case.get("kind") == "b")
    assert rare == {"train": 8, "dev": 16, "holdout": 16}

    rows += [(n, "a", f"twin{n}") for n in range(10)]
    (tmp_path / "cases.csv").write_text(table("message,kind,user", rows))
    scaffold("cases", "split", "--seed", 1, cwd=tmp_path, expect=0)
    after = {(case.inputs["message"], case.split) for case in cases_of(tmp_path)}
    assert after == {(case.inputs["message"], case.split) for case in before}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "--by"),
        (("--by", "usr"), "did you mean `user`"),
        (("--by", "user"), "too few families"),
        (("--by", "message", "--shares", "0/50/50"), "`message` is an input"),
        (("--by", "user", "--shares", "50/60/70"), "add up to 100"),
    ],
)
def test_a_split_that_cannot_be_made_changes_nothing(tmp_path, options, said):
    (tmp_path / "cases.csv").write_text("message,kind,user\na,a,x\nb,a,y\n")
    (plan := tmp_path / "plan.yaml").write_text(PLAN + DATA)
    assert said in scaffold("cases", "split", *options, cwd=tmp_path, expect=2).stderr
    assert plan.read_text() == PLAN + DATA


def store_holdout_run(folder, failing):
    cases = [case for case in cases_of(folder) if case.split == "holdout"]
    usage = Usage(seconds=len(failing))
    arms = {
        name: ArmRows(
            name=name,
            rows=[Row(c, name, usage=usage, cells={"ok": c.family not in failing}) for c in cases],
        )
        for name in ("baseline", "candidate")
    }
    run = RunFacts(id=f"run-{failing}", split="holdout")
    with open_database(folder) as database:
        save_table(database, Table(cases=cases, arms=arms, run=run))


def project(folder, name, splits):
    fields = ["id", "message", "kind", "user", "route", "split"]
    rows = [
        (f"t{n}", f"private holdout {n}", "ab"[n % 2], user, "cards", "holdout" if n else "dev")
        for n, user in enumerate("dxxyy")
    ]
    if "field" not in splits:
        fields, rows = fields[:-1], [row[:-1] for row in rows]
    records = json.dumps([dict(zip(fields, row, strict=True)) for row in rows])
    text = table(",".join(fields), rows) if name.endswith("csv") else records
    (folder / name).write_text(text)
    data = DATA.replace("cases.csv", name) + f"  id: id\n  splits: {splits}\n"
    (folder / "plan.yaml").write_text(PLAN + data)
    traces = [("t1", "private a", "a", "p", "loans"), ("t9", "private b", "b", "q", "loans")]
    traces += [(f"u{n}", f"unlabelled {n}", "a", "r", "") for n in range(9)]
    (folder / "new.csv").write_text(table("id,Message,kind,user,route", traces))
    return text


@pytest.mark.parametrize("name", ["cases.csv", "cases.json"])
@pytest.mark.parametrize(
    "splits", ["{field: split, by: user}", "{by: user, dev: d, holdout: [x, y]}"]
)
def test_refresh_swaps_the_stalest_family_and_changes_nothing_else(tmp_path, name, splits):
    before = project(tmp_path, name, splits)
    store_holdout_run(tmp_path, failing="")
    store_holdout_run(tmp_path, failing="y")
    done = scaffold("cases", "refresh", "new.csv", cwd=tmp_path, expect=0)
    assert "private" not in done.stdout + done.stderr
    families = {(case.family, case.split) for case in cases_of(tmp_path)}
    assert families == {("d", "dev"), ("x", "dev"), *((each, "holdout") for each in "ypq")}
    for old in ("x,cards,holdout", '"x", "route": "cards", "split": "holdout"'):
        before = before.replace(old, old.replace("holdout", "dev"))
    assert (tmp_path / name).read_text() == before
    assert "# Kept." in (tmp_path / "plan.yaml").read_text()


def test_refresh_brings_in_cases_that_name_files(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.png").write_text(name)
    rows = [("@a.png", "k", "dev"), ("@b.png", "k", "holdout")]
    (tmp_path / "cases.csv").write_text(table("message,kind,split", rows))
    (tmp_path / "new.csv").write_text(table("message,kind", [("@a.png", "k"), ("@c.png", "k")]))
    data = DATA + "  types: {message: path}\n  splits: {field: split}\n"
    (tmp_path / "plan.yaml").write_text(PLAN + data)
    store_holdout_run(tmp_path, failing=())
    scaffold("cases", "refresh", "new.csv", cwd=tmp_path, expect=0)
    sealed = [case.inputs["message"] for case in cases_of(tmp_path) if case.split == "holdout"]
    assert [each.partition("#")[0] for each in sealed] == ["c.png"]


def test_a_refresh_that_cannot_be_made_changes_nothing(tmp_path):
    def refused():
        files = contents(tmp_path)
        said = scaffold("cases", "refresh", "new.csv", cwd=tmp_path, expect=2).stderr
        assert contents(tmp_path) == files
        return said

    project(tmp_path, "cases.csv", "{field: split, by: user}")
    assert "no holdout run" in refused()
    store_holdout_run(tmp_path, failing="")
    (tmp_path / "new.csv").write_text("message,kind,user\nhi,a,p\n")
    assert "no field `route`" in refused()
    (tmp_path / "new.csv").write_text("message,kind,user,route\nhi,a,p,cards\n")
    assert "too few fresh traces of b" in refused()


def test_refresh_lists_no_input_in_the_plan(tmp_path):
    holdout = [f"private holdout {n}" for n in range(1, 5)]
    project(tmp_path, "cases.csv", f"{{by: message, dev: private holdout 0, holdout: {holdout}}}")
    store_holdout_run(tmp_path, failing="")
    files = contents(tmp_path)
    said = scaffold("cases", "refresh", "new.csv", cwd=tmp_path, expect=2).stderr
    assert "`message` is an input" in said
    assert contents(tmp_path) == files


def test_public_intents_divide_near_the_shares_in_every_domain(tmp_path, public_data):
    source = public_data / "clinc150"
    domains = json.loads((source / "domains.json").read_text())
    domain_of = {intent: name for name, intents in domains.items() for intent in intents}
    rows = json.loads((source / "data_full.json").read_text())["test"]
    records = [{"message": text, "intent": each, "kind": domain_of[each]} for text, each in rows]
    (tmp_path / "cases.json").write_text(json.dumps(records))
    (tmp_path / "plan.yaml").write_text(PLAN + DATA.replace("csv", "json"))
    scaffold("cases", "split", "--by", "intent", cwd=tmp_path, expect=0)
    counts = Counter((case.get("kind"), case.split) for case in cases_of(tmp_path))
    assert {counts[name, "holdout"] for name in domains} == {180}


def test_splitting_a_sample_seals_no_row_that_says_dev(tmp_path):
    rows = [(n, "ab"[n % 2], n // 2) for n in range(200)]
    (tmp_path / "traces.csv").write_text(table("message,kind,user", rows))
    scaffold(*SAMPLE, "--family", "user", "--each", 15, cwd=tmp_path, expect=0)
    (tmp_path / "plan.yaml").write_text(PLAN + DATA)
    scaffold("cases", "split", "--by", "user", cwd=tmp_path, expect=0)
    moves = Counter((case.get("split"), case.split) for case in cases_of(tmp_path))
    assert moves == {("dev", "train"): 10, ("dev", "dev"): 20, ("holdout", "holdout"): 30}
