"""`report`, `export` and the files that a run leaves, through a generated project."""

import csv
import json
import shutil

import pytest

from scaffolder.report.publishing import KEPT, Reports
from support.commands import run_eval, scaffold
from support.projects import app_with_plan


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("app")
    folder = app_with_plan(root).parent
    scaffold("generate", "plan.yaml", cwd=folder, expect=0)
    return root, run_eval(folder, "--json", expect=0)


@pytest.fixture
def verdict(first_run):
    return json.loads(first_run[1].stdout)


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "app") / "evals/router"


def replan(folder, old, new):
    plan = folder / "plan.yaml"
    plan.write_text(plan.read_text().replace(old, new))
    scaffold("generate", "plan.yaml", cwd=folder, expect=0)


def test_a_run_writes_its_page_and_summary_and_names_the_page(first_run, verdict):
    state = first_run[0] / "evals/router/.scaffold"
    page = state / "reports" / f"{verdict['id']}.html"
    assert f"Report: {page}" in first_run[1].stderr
    assert page.read_bytes() == (state / "latest/report.html").read_bytes()
    assert "Ship candidate: better" in page.read_text()
    assert "### Ship candidate: better" in (state / "latest/summary.md").read_text()


def test_report_gives_what_the_run_gave(folder, verdict):
    latest = folder / ".scaffold/latest"
    before = {path.name: path.read_bytes() for path in latest.iterdir()}
    shutil.rmtree(latest)
    run_eval(folder, "report", expect=0)
    assert {path.name: path.read_bytes() for path in latest.iterdir()} == before
    assert json.loads(run_eval(folder, "report", "--format", "json", expect=0).stdout) == verdict
    run_eval(folder, "report", "--out", "out/pr.md", expect=0)
    assert (folder / "out/pr.md").read_bytes() == before["summary.md"]


def test_a_stopped_run_is_never_given_the_verdict_before_it(folder, verdict):
    run_eval(folder, "--fresh", "--max-calls", "3", expect=3)
    assert "has not reached a verdict" in run_eval(folder, "report", expect=2).stderr
    run_eval(folder, "report", "--run", verdict["id"], expect=0)
    assert not list((folder / ".scaffold/latest").glob("*.*"))


def test_a_report_that_cannot_be_written_does_not_cost_the_verdict(folder):
    shutil.rmtree(folder / ".scaffold/reports")
    (folder / ".scaffold/reports").write_text("")
    done = run_eval(folder, expect=0)
    assert "Ship candidate" in done.stdout
    assert "No report: cannot write" in done.stderr


def test_report_uses_todays_measure_and_says_what_the_run_recorded(folder):
    replan(folder, "value: correct, where: not control", "value: correct, where: control")
    said = " ".join(run_eval(folder, "report", "--format", "text", expect=0).stdout.split())
    assert "Do not ship candidate: no clear difference (inside noise)" in said
    assert "recorded candidate as `better` and fit to ship" in said


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("correct", "exact", "`routed right` needs the column `exact`"),
        ("== case.route\n", "!= case.route\n", "`correct` no longer gives what it gave"),
    ],
)
def test_report_refuses_a_column_that_the_run_did_not_have(folder, old, new, said):
    replan(folder, old, new)
    assert said in run_eval(folder, "report", expect=2).stderr


def test_report_stops_if_the_plan_has_changed(folder):
    plan = folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("80%", "90%"))
    assert "has changed since" in run_eval(folder, "report", expect=2).stderr


def test_export_agrees_with_the_verdict(folder, verdict):
    printed = run_eval(folder, "export", expect=0).stdout.splitlines()
    rows = [json.loads(line) for line in printed]
    for arm, facts in verdict["arms"].items():
        right = sum(row["correct"] for row in rows if row["arm"] == arm and not row["control"])
        assert right == facts["numbers"]["routed right"]["numerator"]
    run_eval(folder, "export", "--run", verdict["id"], "--out", "rows.csv", expect=0)
    sheet = csv.DictReader((folder / "rows.csv").read_text("utf-8-sig").splitlines())
    assert [json.loads(row["output"]) for row in sheet] == [row["output"] for row in rows]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("export --out cases.csv", "one of the eval's own files"),
        ("export --out runs.jsonl", "one of the eval's own files"),
        ("report --out README.md", "one of the eval's own files"),
        ("export --out rows.xlsx", "end its name in .csv"),
        ("report --out page.pdf", "add --format"),
        ("report --run yesterday", "no stored run has the id"),
    ],
)
def test_a_slip_is_explained_and_writes_nothing(folder, arguments, said):
    def files():
        return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    before = files()
    assert said in run_eval(folder, *arguments.split(), expect=2).stderr
    assert files() == before


def test_nothing_written_for_a_holdout_run_names_a_case(folder):
    families = "  splits: {by: message, dev: [%s], holdout: [%s]}\n  source:"
    messages = [f"{x} question {n}" for n in range(10) for x in ("card", "loan", "weather")]
    replan(folder, "  source:", families % (", ".join(messages[:15]), ", ".join(messages[15:])))
    run_eval(folder, "--split", "holdout", "--reason", "They were dev cases.", expect=0)
    page = (folder / ".scaffold/latest/report.html").read_text()
    rows = run_eval(folder, "export", expect=0).stdout
    assert "holdout split, 15 cases" in page
    assert len(rows.splitlines()) == 30
    assert "question" not in page + rows


def test_only_the_newest_pages_are_kept_and_a_users_own_is_left(tmp_path):
    reports = Reports(tmp_path)
    own = reports.keep("mine", "page")
    pages = [reports.keep(f"20270101-{n:06}-abcd", "page") for n in range(KEPT + 3)]
    assert sorted(own.parent.iterdir()) == [*pages[3:], own]
