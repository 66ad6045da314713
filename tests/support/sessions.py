"""A session in this process, for tests of the parts that a run is made of."""

from scaffolder.experiment import App, Arm, Cases, Experiment
from scaffolder.git.app_source import AppSource
from scaffolder.run.options import Listener, Options
from scaffolder.run.session import start_session
from support.tables import measure_of

MODEL = "openai/gpt-4o-mini-2024-07-18"


def experiment_of(folder=None, *, env=None, **measure):
    """`env` holds the app's variables, and `measure` changes the rate of `correct`."""
    return Experiment(
        name="shop",
        folder=folder,
        decision="Ship it if it wins.",
        app=App(entry_point="app:answer", model=MODEL, env=env or {}),
        arms=[Arm("baseline"), Arm("candidate")],
        cases=Cases(files=["cases.csv"], inputs={"question": "question"}),
        columns=(),
        measure=measure_of(**measure),
    )


def session_in(repository, env=None):
    experiment = experiment_of(repository, env=env)
    source = AppSource(experiment.app, repository, experiment.arms)
    return start_session(experiment, Options(), Listener(), source, [], repository)
