"""A model plays the user. Each run here imports DSPy, so each test asks a lot of its run."""

import json

from support.evals import MODEL
from support.server import Reply
from support.talks import USER, respond

ENDED = "output[-1].content == 'Refunded.'\n    ended: trace.ended\n    steps: trace.steps"


def test_the_user_is_shared_and_billed_and_is_no_part_of_the_app(make_talks):
    talks = make_talks(user=True, count=4, columns=ENDED + "\n    spent: tokens")
    result = talks.run("--concurrency", "4")
    rows = talks.rows()

    stuck, helped = rows["baseline", "c1"], rows["candidate", "c1"]
    old, new = json.loads(stuck["output"]), json.loads(helped["output"])
    assert [each["role"] for each in new] == ["user", "assistant"] * 2
    assert old[:3] == new[:3]
    assert [each["content"] for each in old[3:]] == ["Sorry.", "Please?", "Sorry."]
    assert (stuck["ended"].lower(), helped["ended"].lower()) == ("false", "true")
    assert rows["baseline", "c0"]["output"] == rows["candidate", "c0"]["output"]
    # An even case takes three messages for both arms. In an odd one, each arm has its own third.
    assert len(talks.asked(USER)) == 2 * 3 + 2 * 4
    assert not any("secret" in request.text for request in talks.asked())
    assert (helped["spent"], helped["steps"], stuck["spent"]) == ("30", "2", "45")
    assert "secret" not in helped["trace.messages"]
    assert result["calls"]["requests_paid"] == len(talks.server.requests)
    users, apps = 14 * (1000 * 0.4 + 5 * 1.6), len(talks.asked()) * (10 * 0.15 + 5 * 0.6)
    assert abs(result["calls"]["cost"] - (users + apps) / 1e6) < 1e-9
    assert "disturb" not in result["said"]
    assert talks.run()["sent"] == []


def test_a_failure_of_the_user_is_not_the_apps_and_the_next_run_goes_on(make_talks, server):
    def refuses_one(request):
        is_refused = (
            request.model == USER and "secret 1" in request.text and "Which" in request.text
        )
        return Reply("no", status=400) if is_refused else respond(request)

    talks = make_talks(user=True, count=2)
    server.respond = refuses_one
    talks.run()
    rows = talks.rows()
    for arm in ("baseline", "candidate"):
        assert rows[arm, "c1"]["error_kind"] == "user"
        assert "the simulated user failed" in rows[arm, "c1"]["error"]
        assert not rows[arm, "c0"]["error"]

    server.respond, before = respond, len(server.requests)
    talks.run()
    assert not any(row["error"] for row in talks.rows().values())
    assert all("Which" in each.text for each in server.requests[before:]), "openings are replayed"


def test_an_empty_message_is_asked_for_again_in_the_next_run(make_talks, server):
    talks = make_talks(user=True, count=1)
    server.respond = lambda request: " "
    done = talks.command(expect=2)
    assert "its model wrote no message" in done.stderr
    assert "`models.user`" in done.stderr
    assert not talks.asked()

    server.respond = respond
    talks.run()
    assert not any(row["error"] for row in talks.rows().values())


def test_the_cap_on_cost_counts_the_user(make_talks):
    talks = make_talks(user=True, count=4)
    done = talks.command("--max-cost", "0.001")
    assert "cap of $0.001" in done.stderr
    assert len(talks.asked(USER)) <= 3  # Each costs $0.0004, and the app's next to nothing.
    assert {request.model for request in talks.server.requests} == {USER, MODEL}


def test_a_users_reply_that_breaks_off_does_not_start_the_talk_again(make_talks):
    talks = make_talks(user=True, count=1)
    talks.server.respond = lambda request: (
        Reply(cut=True) if request.number == 2 else respond(request)
    )
    result = talks.run()
    assert talks.server.requests[2].model == USER
    assert [arm["numbers"]["right"]["value"] for arm in result["arms"].values()] == [1, 1]
    assert (result["calls"]["ran"], len(talks.asked(USER))) == (2, 3 + 1)
