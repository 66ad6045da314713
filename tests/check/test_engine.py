import re
import subprocess
import sys
from contextlib import chdir

import pytest

from check.harness import JUDGED, cases
from check.sample_plans import COMPLETE, FILES, SMALLEST
from scaffolder.check.context import CheckContext
from scaffolder.check.engine import check_plan
from scaffolder.check.rendering import render_text
from scaffolder.verdict.stats.power import detectable_difference, units_needed


def rules(findings):
    return [each.rule for each in findings]


def test_the_complete_plan_lacks_only_labels_for_its_judge(project):
    report = check_plan(project(COMPLETE, files=FILES))
    assert rules(report.diagnostics) == ["unvalidated-judge"], render_text(report)


def test_the_smallest_plan_has_no_error_and_is_asked_the_open_questions(project):
    report = check_plan(project(SMALLEST))
    asked = {"unanswered-question", "no-review", "no-expect", "no-known-gaps"}
    assert set(rules(report.diagnostics)) == asked


def test_faults_in_every_section_are_reported_in_one_pass_in_the_order_of_the_file(project):
    faults = {
        "goal.decision": "TODO",
        "models.under_test.id": "Claude Sonnet",
        "measure.metric.value": "corect",
        "measure.guardrail.at_most": "5",
        "measure.repeats": "many",
        "data.slices": "[prodct]",
        "credentials.expect": "output ==",
    }
    assert rules(check_plan(project(faults)).errors) == [
        "placeholder",
        "family-for-id",
        "unknown-column",
        "ambiguous-rate",
        "invalid-value",
        "missing-field",
        "invalid-expression",
    ]


def test_a_broken_column_or_number_hides_nothing_about_the_others(project):
    faults = {
        "measure.columns.two kinds": "{expr: a, judge: b}",
        "measure.columns.long": "len(outptu) > 9",
        "measure.also": "[{name: a}, TODO, {name: b, value: tokens}]",
    }
    assert rules(check_plan(project(faults)).errors) == [
        *["invalid-value"] * 2,
        "unknown-column",
        "missing-key",
        "placeholder",
        "rate-over-non-boolean",
    ]


@pytest.mark.parametrize(
    "fault",
    [
        {"measure.metric.value": "corect"},
        {"measure.columns.correct": "{function: scorers:f}"},
        {"measure.columns.acted": "output.route = 1"},
        {"measure.guardrail.where": "contrl"},
        {"measure.guardrail.where": "acted and not control", "measure.guardrail.value": "correct"},
        {"measure.min_effect": "10"},
        {"measure.also": "[TODO]", "measure.columns.spare": "output.a"},
        {"data.cases": "lost.csv"},
        {"data.control": None},
        {"data.control": 'case.route == "None"'},
        {"goal": "TBD"},
        {"models": None},
        {"measure": None},
        {"data": None},
    ],
    ids=str,
)
def test_one_cause_draws_no_warning_beside_its_error(project, fault):
    report = check_plan(project(fault))
    assert (len(report.errors), len(report.diagnostics)) == (1, 1), render_text(report)


def test_ignore_silences_a_warning_and_never_an_error(project):
    silenced = {"models.review": None, "ignore.no-review": "I work alone."}
    report = check_plan(project(silenced))
    assert (report.diagnostics, report.ignored) == ((), 1)
    kept = {"measure.metric.value": "corect", "ignore.unknown-column": "Later."}
    assert rules(check_plan(project(kept)).errors) == ["unknown-column", "bad-ignore"]


@pytest.mark.parametrize("key", ["prompts.python", "prompts.import_roots"])
def test_a_path_that_the_system_refuses_is_an_error_and_no_traceback(project, key):
    assert check_plan(project({key: "x" * 300})).errors


def test_errors_only_gives_no_warning_and_no_summary(project):
    report = check_plan(project(SMALLEST), errors_only=True)
    assert (report.diagnostics, report.summary) == ((), ())


def test_cases_that_are_handed_in_are_not_read_again(project):
    plan = project()
    loaded = CheckContext(plan)
    handed = {"cases": loaded.cases, "source": loaded.source}
    (plan.parent / "cases.csv").unlink()
    assert check_plan(plan, errors_only=True, **handed).diagnostics == ()


def test_the_summary_counts_cases_calls_and_what_they_can_detect(project):
    summary = "\n".join(check_plan(project(JUDGED | {"measure.repeats": "3"})).summary)
    assert "routed right = correct where acted and not control; up to 200 cases" in summary
    assert "250 dev; among them 50 controls" in summary
    assert "1,500 to the app (250 cases x 2 arms x 3 repeats), and up to 1,500 to" in summary
    assert "weighs 0.5 points" in summary
    assert f"difference is {detectable_difference(200) * 100:.1f} points" in summary
    assert f"10pp takes about {units_needed(0.1)} independent cases" in summary


def test_the_summary_leaves_out_synthetic_and_withheld_cases(project):
    files = {"cases.csv": cases(60, synthetic=lambda n: n >= 55, withheld=lambda n: 50 <= n < 55)}
    summary = "\n".join(check_plan(project(files=files)).summary)
    assert "one of the metric's 40 cases weighs 2.5 points" in summary
    assert "110 to the app" in summary


def test_the_findings_do_not_depend_on_the_shells_folder(project, tmp_path):
    plan = project({"measure.metric.value": "corect"}, files={"cases.csv": cases(control=str)})

    def seen_from(folder, path):
        with chdir(folder):
            found = check_plan(path).diagnostics
            return [(d.message, d.span.at.file.resolve(), d.span.at.line) for d in found]

    inside = seen_from(plan.parent, plan.relative_to(plan.parent))
    assert len(inside) > 1
    assert inside == seen_from(tmp_path, plan.relative_to(tmp_path)) == seen_from("/", plan)


def test_a_case_is_not_quoted_from_a_file_that_holds_a_holdout(project):
    files = {"cases.csv": cases() + "x,A sealed question,cards,maybe,savings\n"}
    splits = {"data.splits": "{by: product, dev: [debit, credit], holdout: [savings]}"}
    assert "A sealed question" in render_text(check_plan(project(files=files)))
    assert "A sealed question" not in render_text(check_plan(project(splits, files=files)))


@pytest.mark.parametrize("key", ["splits", "measure.splits", "data.source.splits"])
@pytest.mark.parametrize("control", ["maybe", "no"])
def test_a_holdout_stays_sealed_while_its_splits_are_misplaced(project, key, control):
    files = {"cases.csv": cases() + f"x,A sealed question,cards,{control},savings\n"}
    changes = {
        key: "{by: product, dev: [debit, credit], holdout: [savings]}",
        "measure.metric.where": 'case.message == "A seald question"',
    }
    said = render_text(check_plan(project(changes, files=files)))
    assert "unknown-key" in said
    assert ("bad-boolean" if control == "maybe" else "empty-filter") in said
    assert "sealed question" not in said


def test_a_check_imports_neither_the_app_nor_a_heavy_library(project):
    plan = project(COMPLETE, files=FILES)
    script = (
        "import pathlib, sys; from scaffolder.check.engine import check_plan;"
        "assert check_plan(pathlib.Path('plan.yaml')).summary; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=plan.parent, text=True)
    assert not {"router", "scorers", "numpy", "dspy", "jinja2", "rich"} & set(loaded.split())


@pytest.mark.parametrize("key", ["prompts.files", "prompts.adapter"])
def test_a_todo_among_the_prompts_hides_no_fault_of_the_repository(project, key):
    report = check_plan(project({key: "TODO", "prompts.baseline": "mian"}))
    assert sorted(rules(report.diagnostics)) == ["placeholder", "unknown-ref"]


def test_inputs_are_not_held_against_the_entry_point_while_the_adapter_is_a_todo(project):
    report = check_plan(project({"prompts.adapter": "TODO", "data.inputs": "{text: message}"}))
    assert rules(report.errors) == ["placeholder"]


def test_a_column_like_no_other_is_to_be_added(project):
    [error] = check_plan(project({"measure.also": "[{name: a, value: polite}]"})).errors
    assert error.help.startswith("add `polite: EXPRESSION` under `measure.columns`")


def test_a_reviewers_questions_take_one_line_until_they_are_asked_for(project):
    report = check_plan(project(SMALLEST))
    folded, shown = render_text(report), render_text(report, questions=True)
    assert (report.warnings, "question[" in folded) == ([], False)
    assert f"ask {len(report.questions)} questions. Add --questions" in folded
    assert shown.count("question[") == len(report.questions)
    assert ": `goal.today` is not given\n  How does the app handle this today?\n" in shown


def test_errors_come_first_then_warnings_then_questions(project):
    faults = {"goal.today": None, "measure.columns.spare": "output.a", "credentials.expect": "=="}
    text = render_text(check_plan(project(faults)), questions=True)
    assert re.findall(r"^(\w+)\[", text, re.MULTILINE) == ["error", "warning", "question"]


@pytest.mark.parametrize(
    "where",
    [
        "len(case.message" + '.replace("", "xxxxxxxxx")' * 12 + ") > 0",
        "len(case.message" + '.replace("w", case.message)' * 12 + ") > 0",
        "len(" + "case.message.join(" * 12 + "case.message" + ")" * 12 + ") > 0",
        "all(true" + "".join(f" for {name} in case.message" for name in "abcdefgh") + ")",
        "all(" * 8 + "true" + " for a in case.message)" * 8,
    ],
)
def test_a_filter_whose_work_multiplies_is_refused_and_never_run(project, where):
    report = check_plan(project({"measure.guardrail.where": f"'{where}'"}))
    assert rules(report.errors) == ["unsafe-expression"]


def test_a_long_chain_that_only_shortens_text_is_allowed(project):
    where = "control and case.message" + '.replace("-", " ")' * 9 + ' != ""'
    assert not check_plan(project({"measure.guardrail.where": where})).errors


def test_the_summary_lists_a_numbers_columns_only_if_it_has_not_named_them_all(project):
    summary = check_plan(project({"measure.also": "[{name: any, value: acted}]"})).summary
    assert "  also       any = acted; 250 cases" in summary


@pytest.mark.parametrize("text", ["a sealed answr 2", "something else"])
def test_a_value_that_only_the_holdout_has_is_never_suggested(project, text):
    files = {"cases.csv": cases(answer=lambda n: f"a sealed answer {n}" if n % 3 == 2 else "open")}
    splits = {"data.splits": "{by: product, dev: [debit, credit], holdout: [savings]}"}
    for test in ("data.control", "measure.columns.correct"):
        report = check_plan(project(splits | {test: f'case.answer == "{text}"'}, files=files))
        assert "sealed answer" not in render_text(report)


def test_a_vanishing_min_effect_draws_a_warning_and_no_traceback(project):
    report = check_plan(project({"measure.resample": "product", "measure.min_effect": "1e-99"}))
    assert rules(report.diagnostics) == ["too-few-cases"]
