from support.commands import scaffold
from support.months import DEV, HOLDOUT, Shop, case_file, rows
from support.repos import write


def test_a_trace_that_a_drift_run_has_shown_is_never_sealed(tmp_path, server):
    knows = {"old": set(), "new": set()}
    shop = Shop(tmp_path / "app", server, knows, dev=DEV[:10], holdout=HOLDOUT[:20])
    shown, unseen = rows(range(5000, 5030)), rows(range(6000, 6002))
    write(shop.folder, {"recent.csv": case_file(shown), "march.csv": case_file(shown, unseen)})
    shop.run("--split", "holdout")
    shop.run("--cases", "recent.csv")
    said = scaffold("cases", "refresh", "march.csv", cwd=shop.folder, expect=0).stdout
    assert "cannot be sealed: 30." in said
    [sealed] = shop.folder.glob("holdout-*.csv")
    assert sorted(line[:5] for line in sealed.read_text().splitlines()[1:]) == ["c6000", "c6001"]
