"""Which versions a run compares, and what it says about them."""

import os

from support.commands import forked, scaffold
from support.evals import prompts_sent
from support.repos import commit, git, write


def test_every_command_uses_and_names_the_point_where_the_candidate_left_main(make_eval):
    shop = make_eval()
    write(shop.root, {"shop/prompt.txt": "old"})
    fork = commit(shop.root, {})
    commit(shop.root, {"shop/prompt.txt": "later"})
    git(shop.root, "switch", "--quiet", "--create", "feature", fork)
    write(shop.root, {"shop/prompt.txt": "new"})
    result = shop.run(expect=0)
    assert prompts_sent(result) == {"old": 20, "new": 20}
    assert result["arms"]["baseline"]["commit"] == fork
    said = [shop.command(each, expect=0).stdout for each in ("--check", "--dry-run", "status")]
    said += [scaffold("check", cwd=shop.folder, expect=0).stdout, " ".join(result["notes"])]
    for text in said:
        assert fork[:12] in text
        assert "where the candidate left `main`" in text
    assert "candidate was cleared to ship on" in said[2]


def test_the_verdict_says_that_libraries_differ_and_prompts_do_not(make_eval):
    shop = make_eval(count=2, files={"requirements.txt": "httpx\n"})
    write(shop.root, {"shop/prompt.txt": "old", "requirements.txt": "httpx\nrich\n", "a.py": ""})
    notes = " ".join(shop.run()["notes"])
    assert "ask for different libraries in `requirements.txt`" in notes
    assert "What differs is `a.py`." in notes


def test_output_saved_in_the_repository_is_no_change_to_the_app(make_eval):
    shop = make_eval(count=2)
    shop.run(expect=0)
    sent = len(shop.server.requests)
    for _ in range(2):
        with (shop.root / "verdict.txt").open("a") as out:
            streams = [os.dup(out.fileno()) for _ in ("stdout", "stderr")]
            run = forked("run_eval.py", cwd=shop.folder, env=shop.env, printing_to=streams)
            assert run.wait() == 0
    assert len(shop.server.requests) == sent
