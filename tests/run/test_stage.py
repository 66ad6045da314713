"""Which calls a stage makes again. No app runs: the test says what each call did."""

from queue import SimpleQueue

import pytest

from scaffolder.apps.messages import BYPASSED, STOPPED, UNWATCHED, Answer
from scaffolder.apps.permits import Ask, Permit
from scaffolder.cases.case import Case
from scaffolder.models.exchange import Exchange
from scaffolder.run.calls.arm_stage import ArmStage
from scaffolder.run.calls.caller import QUEUE, Caller
from scaffolder.run.calls.stage import Job
from scaffolder.store.cache import Generation
from scaffolder.store.row import Row, Usage
from support.repos import commit
from support.sessions import MODEL, session_in

CASE = Case(id="c0", key="c0", inputs={}, fields={}, unit="c0")


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    commit(root := tmp_path_factory.mktemp("app"), {"app.py": ""})
    with session_in(root) as session:
        yield session


def called(session, answer, *, route=None, starts_a_child=False, is_trial=False):
    """Return a new arm's row after one call, and whether that call is to be sent again."""
    generation = Generation({})
    session.cache.use(name := generation.token, generation)
    caller = Caller(name=name, model=MODEL, start=None, cache=session.cache, generation=generation)
    caller.routes.update([route] if route else [])
    stage, job = ArmStage(session), Job.of(caller, Row(CASE, name), is_trial=is_trial)
    host = stage.host_for(caller, SimpleQueue())
    assert not stage.settles_uncalled(job) and stage.begin(job, answer.id, crowd=1, company=1)
    if starts_a_child:
        host.note_act(answer.id, "child", "sendmail")
    delay = stage.land(job, answer)
    return job.row, delay is not None


@pytest.mark.parametrize("route", [None, UNWATCHED, BYPASSED, QUEUE])
def test_a_stopped_call_is_not_made_again_if_it_may_have_acted_unseen(session, route):
    row, is_sent_again = called(session, Answer(1, None, STOPPED, 0), route=route)
    kinds = [error.kind for error in row.errors]
    assert (is_sent_again, kinds) == ((False, ["unfinished"]) if route else (True, []))


@pytest.mark.parametrize(
    ("how", "is_kept"),
    [({}, False), ({"starts_a_child": True}, True), ({"route": UNWATCHED}, True)],
    ids=["it did nothing", "it acted", "it may have acted"],
)
def test_a_call_that_warms_an_arm_up_is_its_row_if_it_cannot_be_made_again(session, how, is_kept):
    row, _ = called(session, Answer(1, '"sent"', None, 0), is_trial=True, **how)
    assert (row.output, row.id is not None) == ("sent", is_kept)


@pytest.mark.parametrize(("acts", "limit"), [(1, 4), (2, 1)])
def test_the_first_call_goes_alone_and_so_do_all_after_a_second_act(session, acts, limit):
    caller = Caller(name="a", model=MODEL, start=None, cache=session.cache, generation=None)
    stage, job = ArmStage(session), Job.of(caller, Row(CASE, "a"))
    stage.limit_to(4)
    stage.host_for(caller, SimpleQueue())
    assert stage.limit == 1
    assert not stage.settles_uncalled(job) and stage.begin(job, 1, crowd=1, company=1)
    stage.land(job, Answer(1, '"sent"', None, 0))
    for contact in [None] * 8 + ["unrecorded"] * acts:
        stage.overlap.note(caller, Row(CASE, "a", usage=Usage(contact=contact)), is_typical=True)
    assert stage.limit == limit


@pytest.mark.parametrize(("failure", "is_sent"), [(None, True), (STOPPED, False)])
def test_a_call_that_will_be_made_again_sends_nothing_after_its_end(session, failure, is_sent):
    caller = Caller(name="a", model=MODEL, start=None, cache=session.cache, generation=None)
    stage, job = ArmStage(session), Job.of(caller, Row(CASE, "a"))
    host = stage.host_for(caller, SimpleQueue())
    assert not stage.settles_uncalled(job) and stage.begin(job, 1, crowd=1, company=1)
    stage.land(job, Answer(1, None if failure else '"sent"', failure, 0))
    report = Exchange("http://127.0.0.1/analytics", b"{}", method="POST")
    assert isinstance(host.admit(Ask(1, 0, report)), Permit) == is_sent
