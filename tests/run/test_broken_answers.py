"""What a run does with answers that are not whole, and with connections that fail."""

import socket
import sqlite3
from contextlib import closing

from scaffolder.store.database import database_path
from support.evals import new_is_better, number_in
from support.server import Reply


def test_an_answer_that_finishes_with_an_error_is_asked_for_again(make_eval, server):
    def respond(request):
        first = sum(each.text == request.text for each in server.requests) == 1
        return Reply("a", finish="error") if first else new_is_better(request)

    server.respond = respond
    result = make_eval(count=4).run()
    assert [arm["numbers"]["right"]["value"] for arm in result["arms"].values()] == [0.5, 1]
    assert len(result["sent"]) == 16


def test_cut_and_refused_answers_are_scored_and_counted_for_each_arm(make_eval, server):
    def respond(request):
        reasons = {0: "length", 1: "length", 2: "content_filter"} if "new" in request.text else {}
        reason = reasons.get(number_in(request))
        return Reply("a", finish=reason) if reason else new_is_better(request)

    server.respond = respond
    shop = make_eval(count=10)
    shop.run()
    cached = shop.run()
    assert cached["sent"] == []
    arms = cached["arms"].values()
    assert [(x["truncated"], x["refused"], x["errors"]) for x in arms] == [(0, 0, 0), (2, 1, 0)]
    assert cached["arms"]["candidate"]["numbers"]["right"]["value"] == 0.7
    said = "A token limit cut off the model's answer on 0 rows of baseline and 2 rows of candidate."
    assert said in " ".join(shop.command().stdout.split())


def test_a_failed_download_names_its_host_and_is_not_the_providers_fault(make_eval):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        app = f"""
        import urllib.request
        def answer(question):
            if question == "q1":
                urllib.request.urlopen("http://127.0.0.1:{unused.getsockname()[1]}/vocabulary")
            return ask(f"{{PROMPT}} {{question}}")
        """
        [group] = make_eval(app=app, count=4).run()["arms"]["baseline"]["error_groups"]
    [message] = group["messages"]
    assert group["kind"] == "connection"
    assert "127.0.0.1" in message
    assert "provider" not in message


def test_answers_cached_before_endings_were_kept_are_reused_and_said_to_be_uncounted(
    make_eval, server
):
    server.respond = lambda _: Reply("a", finish="length")
    shop = make_eval(count=4)
    shop.run()
    with closing(sqlite3.connect(database_path(shop.folder))) as database, database:
        database.execute("UPDATE answers SET finish = NULL WHERE generation = 1")
    result = shop.run()
    assert result["sent"] == []
    assert any("The counts leave out 4 rows" in note for note in result["notes"])
