"""A small app with a sound plan, for tests of the generated project."""

from support.repos import commit, write

PLAN = """\
# Routes a message to a team.
name: router
goal: {decision: Ship the new routes if they win.}
models:
  under_test: {id: local/keywords-1}
prompts:
  # What production calls.
  entry_point: router.triage:route
  files: [router/routes.txt]
  baseline: main
measure:
  columns:
    acted: output.route != "none"
    correct: output.route == case.route
  metric: {name: routed right, value: correct, where: not control}
  guardrail: {name: routed off-topic, value: acted, where: control, at_most: 10%}
  act_at: 80%
  min_effect: 10pp
data:
  cases: cases.csv  # One row for each message.
  inputs: [message]
  control: case.route == "none"
  source:
    sampled: {from: A test}
credentials: {env: []}
"""
HOSTILE = '{{ total }} {% if """ \'\'\' ``` </script> ${{ secrets.KEY }} \\N{x} \u202e\nnext: "line'
TRIAGE = """\
from pathlib import Path

def route(message):
    routes = Path(__file__).with_name("routes.txt").read_text().split()
    return {"route": next((each for each in routes if each in message), "none")}
"""
CASES = "message,route\n" + "".join(
    f"{topic} question {number},{route}\n"
    for topic, route in (("card", "card"), ("loan", "loan"), ("weather", "none"))
    for number in range(10)
)


def app_with_plan(root, plan=PLAN, files=None, folder="evals/router"):
    """Commit an app that knows one route, teach its working tree another, and add the plan."""
    app = {"router/__init__.py": "", "router/triage.py": TRIAGE, "router/routes.txt": "card"}
    commit(root, app)
    write(root, {"router/routes.txt": "card loan"})
    write(root / folder, {"plan.yaml": plan.encode(), "cases.csv": CASES, **(files or {})})
    return root / folder / "plan.yaml"


def contents(folder):
    """The bytes of every file under `folder`, by its path there. Git's own are left out."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_bytes() for path in paths if ".git" not in path.parts}
