"""The comment on a pull request, against a scripted GitHub, and CI's runs in the history."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from scaffolder.ci.results import PullRequest
from scaffolder.errors import ScaffoldError
from scaffolder.store.database import open_database
from scaffolder.store.stored_tables import shown_keys
from support.commands import scaffold
from support.evals import Eval, new_is_better
from support.projects import app_with_plan
from support.server import ModelServer


class Comments(BaseHTTPRequestHandler):
    """GitHub's API for the comments of pull request 7."""

    def answer(self):
        address, comments = urlsplit(self.path), self.server.comments
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        status, body = 200, {}
        match self.command, address.path.removeprefix("/repos/team/app/issues/").split("/"):
            case _ if self.headers["Authorization"] != "Bearer writer":
                status = 403
            case _ if len(sent.get("body", "")) > 65_536:
                status = 422
            case "GET", ["7", "comments"]:
                size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
                body = comments[size * (page - 1) : size * page]
            case "POST", ["7", "comments"]:
                comments.append({"id": len(comments) + 1, "user": {"type": "Bot"}, **sent})
            case "PATCH", ["comments", id]:
                comments[int(id) - 1].update(sent)
            case _:
                status = 404
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Comments) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        event = tmp_path / "event.json"
        event.write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": "abc123"}}}))
        server.comments = []
        server.env = {
            "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
            "GITHUB_SERVER_URL": "https://example.invalid",
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_RUN_ID": "1",
            "GITHUB_STEP_SUMMARY": str(tmp_path / "step.md"),
            "GITHUB_TOKEN": "writer",
        }
        yield server
        server.shutdown()


def test_one_comment_is_kept_up_to_date_among_many_that_look_like_it(github):
    pull_request = PullRequest.of_job(github.env)
    pull_request.show("First verdict")
    copy = github.comments.pop()["body"]
    others = [({"type": "User"}, copy), ({"type": "Bot"}, f"> {copy}"), (None, copy)] * 40
    github.comments += [{"id": n, "user": u, "body": b} for n, (u, b) in enumerate(others, 1)]
    pull_request.show("Second verdict")
    pull_request.show("Third verdict")
    *untouched, ours = (each["body"] for each in github.comments)
    assert untouched == [body for _, body in others]
    assert "Third verdict" in ours
    assert "abc123" in ours


def test_a_summary_too_long_for_a_comment_is_cut_between_lines(github):
    PullRequest.of_job(github.env).show("The verdict\n" + "- 日本語 and more\n" * 10_000)
    [comment] = github.comments
    assert "The verdict" in comment["body"]
    assert "and more\n\nThe rest is too long" in comment["body"]


def test_a_token_that_cannot_write_is_told_the_permission(github):
    with pytest.raises(ScaffoldError, match=r"403(?s:.*)pull-requests: write"):
        PullRequest.of_job(github.env | {"GITHUB_TOKEN": "reader"}).show("A verdict")


def test_a_push_has_no_comment(github):
    assert PullRequest.of_job(github.env | {"GITHUB_EVENT_NAME": "push"}) is None


def test_a_job_that_failed_early_takes_the_old_verdict_down(github, tmp_path):
    PullRequest.of_job(github.env).show("Ship it")
    plan = app_with_plan(tmp_path / "app", "name: [")
    scaffold("ci", "publish", tmp_path / "artifact", cwd=plan.parent, env=github.env, expect=0)
    [comment] = github.comments
    assert "did not run" in comment["body"]
    assert "Ship it" not in comment["body"]


def test_a_run_reaches_the_comment_and_then_another_checkouts_history(github, tmp_path):
    job, laptop, artifact = tmp_path / "job", tmp_path / "laptop", tmp_path / "artifact"
    ran, history = (app_with_plan(root).with_name("runs.jsonl") for root in (job, laptop))
    scaffold("run", "--summary", artifact / "summary.md", cwd=job, expect=0)
    scaffold("ci", "publish", artifact, cwd=job, env=github.env, expect=0)
    summary = (artifact / "summary.md").read_text()
    assert "routed right" in summary
    assert summary in github.comments[0]["body"]
    assert summary == (tmp_path / "step.md").read_text()
    assert {path.name for path in artifact.rglob("*.*")} == {
        "summary.md",
        "runs.jsonl",
        "report.html",
    }
    for added in ("1 record", "0 records"):
        assert added in scaffold("ci", "import", artifact, cwd=laptop, expect=0).stdout
        assert history.read_text() == ran.read_text()
    assert "holds no" in scaffold("ci", "import", job / "router", cwd=laptop, expect=2).stderr


def test_requests_and_logs_are_uploaded_only_if_the_plan_asks(tmp_path):
    def private(page):
        return [each for each in ("RETRIEVED", "LOGGED", "<ins>") if each in page]

    def uploaded():
        scaffold("ci", "publish", tmp_path / "artifact", cwd=shop.root, expect=0)
        return (tmp_path / "artifact/evals/shop/report.html").read_text()

    app = "def answer(question):\n print('LOGGED')\n return ask(f'{PROMPT} RETRIEVED {question}')"
    with ModelServer(new_is_better) as server:
        labelled = ("  id: id", "  id: id\n  labels: [answer]")
        shop = Eval(tmp_path / "app", server, count=3, app=app, plan=[labelled])
        shop.run()
    page = uploaded()
    assert private(page) == []
    assert '{"question":"q1"},{"answer":"a1"}' in page, "the input, and then the right answer"
    assert shop.command("report", "--no-traces", "--format", "html", expect=0).stdout == page
    shop.replan(("credentials:", "ci: {upload_traces: true}\ncredentials:"))
    assert private(uploaded()) == ["RETRIEVED", "LOGGED", "<ins>"]


def test_a_scrubbed_cache_has_no_prompt_or_log_and_still_saves_every_request(tmp_path):
    def cached_bytes():
        return b"".join(path.read_bytes() for path in folder.glob(".scaffold/cache.sqlite*"))

    app = """def answer(question):
 if question == 'q2':
  print('LOGGED', flush=True)
  __import__('os')._exit(3)
 return ask(f'{PROMPT} {question}')"""
    with ModelServer(new_is_better) as server:
        shop = Eval(tmp_path / "app", server, count=4, app=app)
        shop.run()
        folder, paid = shop.root / "evals/shop", len(server.requests)
        with open_database(folder) as database:
            [(table,)] = database.execute("SELECT body FROM runs")
        assert json.loads(zlib.decompress(table))["arms"][0]["prompts"]
        private, shown = [table[:40], b"LOGGED"], shown_keys(folder)
        assert all(each in cached_bytes() for each in private)

        scaffold("ci", "scrub", cwd=shop.root, expect=0)
        assert not any(each in cached_bytes() for each in private)
        assert shown_keys(folder) == shown != set()
        shop.run()
        assert len(server.requests) == paid
