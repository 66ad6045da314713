import pytest

from scaffolder.history.candidates import candidates_tried
from scaffolder.history.earlier_runs import notes_from
from scaffolder.history.entries import ScoreRun
from support.entries import arm, record, run

UNCHANGED = {
    "candidate": {"change": {}, "verdict": "unchanged", "ship": False, "overfitted": False}
}


def dev(candidate, **changes):
    return run(arm("old"), candidate, **{"split": "dev"} | changes)


def tried(earlier, now):
    return candidates_tried(earlier, now, now.arms)["candidate"]


def test_each_prompt_that_met_these_cases_counts_once():
    score = {"kind": "score", "status": "passed", "arms": {"candidate": arm("scored")}}
    earlier = [
        *(dev(arm(f"edit {n % 3}", fingerprint=f"files {n}")) for n in range(9)),
        dev(arm("old", fingerprint="other code")),
        dev(arm("edit 0", model="m2")),
        ScoreRun(**record(None, None, split="dev") | score),
        dev(arm("old", fingerprint="a new README"), comparisons=UNCHANGED),
        dev(arm("sealed"), split="holdout"),
        dev(arm("elsewhere"), dataset_fingerprint="other cases"),
    ]
    assert tried(earlier, dev(arm("edit 2"))) == 6
    assert tried(earlier, dev(arm("edit 3"))) == 7


@pytest.mark.parametrize(("now", "count"), [("abcdefx", 2), ("0123ab", 1), ("xyz", 1)])
def test_a_few_more_cases_do_not_start_the_count_again(now, count):
    earlier = dev(arm("first"), open_sample=list("abcdef"))
    assert (
        tried([earlier], dev(arm("next"), open_sample=list(now), dataset_fingerprint="x")) == count
    )


@pytest.mark.parametrize(("main", "is_cleared"), [("winner", True), ("another edit", False)])
def test_the_baseline_is_called_the_cleared_version_only_if_it_has_its_prompt(main, is_cleared):
    now = run(arm(main), arm("next"), split="dev", dataset_fingerprint="more cases")
    notes = " ".join(notes_from([dev(arm("winner"), ship=True)], now))
    assert ("baseline is the version that was cleared" in notes) == is_cleared
    assert "`scaffold status`" in notes
