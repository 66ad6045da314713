"""The guides on scoring, pinning a case and GitLab, followed as they are written."""

import json
import shutil
from xml.etree import ElementTree

from ruamel.yaml import YAML

from support.evals import Eval, cases, new_is_better
from support.manual import blocks, commands, shell
from support.projects import CASES, app_with_plan
from support.repos import commit, git, write
from support.server import ModelServer


def test_a_version_is_scored_and_then_a_bug_is_pinned(tmp_path):
    [plan, _], [pin] = blocks("guides/score", "yaml"), blocks("guides/must-pass", "yaml")
    folder = app_with_plan(tmp_path, plan).parent
    write(tmp_path, {"router/routes.txt": "card"})
    [script], [shown] = commands("guides/score"), blocks("guides/score", "text")
    assert shown in shell(script, cwd=tmp_path)

    [bugs], [shown] = blocks("guides/must-pass", "csv"), blocks("guides/must-pass", "text")
    plan = plan.replace("measure:\n", pin).replace("cases.csv", "[cases.csv, bugs.csv]")
    write(folder, {"plan.yaml": plan, "cases.csv": CASES, "bugs.csv": bugs})
    assert shown.splitlines()[1] in shell("scaffold score", cwd=tmp_path, expect=1)


def test_the_keys_that_are_shown_take_a_scored_plan_to_a_verdict(tmp_path):
    plan, more = map(YAML(typ="safe").load, blocks("guides/score", "yaml"))
    whole = plan | {key: plan.get(key, {}) | added for key, added in more.items()}
    app_with_plan(tmp_path, json.dumps(whole))
    assert "Ship candidate: better" in shell("scaffold run", cwd=tmp_path)


def test_the_gitlab_job_fails_on_harm_and_pays_once(tmp_path):
    [job] = YAML(typ="safe").load(blocks("guides/gitlab", "yaml")[0]).values()
    with ModelServer(
        lambda request: "no" if "new" in request.text else new_is_better(request)
    ) as model:
        shop = Eval(tmp_path / "origin", model)
        write(shop.root, {"shop/prompt.txt": "old", "evals/shop/cases.csv": cases(range(20))})
        commit(shop.root, {})
        git(shop.root, "checkout", "-qb", "change")
        commit(shop.root, {"shop/prompt.txt": "new"})
        git(shop.root, "update-ref", "refs/pipelines/1", "HEAD")
        env, build, paid = shop.env | {"CI_DEFAULT_BRANCH": "main"}, tmp_path / "build", []
        for _ in range(2):
            cache = {
                path: path.read_bytes()
                for each in job["cache"]["paths"]
                for path in build.glob(each)
            }
            # A runner fetches only the pipeline's ref, and checks it out with no branch.
            shutil.rmtree(build, ignore_errors=True)
            git(tmp_path, "init", "-q", build.name)
            git(build, "remote", "add", "origin", str(shop.root))
            git(build, "fetch", "-q", "origin", "refs/pipelines/1")
            git(build, "checkout", "-q", "--detach", "FETCH_HEAD")
            write(build, {str(path.relative_to(build)): data for path, data in cache.items()})
            shell("\n".join(job["script"]), cwd=build, env=env, expect=1)
            shell("\n".join(job["after_script"]), cwd=build, env=env)
            paid.append(len(model.requests))
    assert paid == [40, 40]
    report = ElementTree.parse(build / job["artifacts"]["reports"]["junit"])
    assert report.find("testsuite/testcase/failure").get("message").startswith("Do not ship")
    assert "Do not ship candidate: worse" in (build / job["artifacts"]["paths"][0]).read_text()
