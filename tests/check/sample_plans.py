"""Two plans as people write them, with comments and braces: a complete one and the smallest."""

from check.harness import cases

COMPLETE = """\
name: ticket-router

goal:
  decision: The head of support adopts the new route list if it wins.
  background: A message goes to one of the bank's teams. The wrong team loses a day.
  today: router/routes.md has a line for each team.
  failure:
    quote: "My card was stolen, and you sent me your interest rates."
    source: ticket 4812
    frequency: {reviewed: 40, seen: 11}     # or: unknown
  unlocks: Unattended routing at weekends.

models:
  under_test:
    id: openai/gpt-4o-mini-2024-07-18
    factory: router.llm:get_model           # production's own
    why: Production runs it.
  judge:
    id: anthropic/claude-haiku-4-5-20251001
    why: Tone needs a reader, from another family.
  review: {by: the prompt's owner, answer: Both are right for this.}

prompts:
  entry_point: router.triage:route
  files: [router/routes.md]
  baseline: main
  variants:
    terse: {file: router/routes.md, old: Explain your choice., new: Use one word.}

measure:
  repeats: 3
  columns:
    acted: output.route != "none"
    correct: {function: "scorers:same_route", type: bool}
    polite: {judge: "Is the reply polite?", sees: [message]}
  coverage: {name: routed, value: acted, where: not control}
  metric: {name: routed right, value: correct, where: acted and not control}
  guardrail:
    name: routed off-topic
    value: acted
    where: control
    at_most: 5%
    blocks: Routing everything.
  also:
    - {name: polite, value: polite}
  baseline_score: 70%
  act_at: 80%
  min_effect: 10pp

data:
  cases: cases.csv
  id: case_id
  inputs: [message]
  control: control
  slices: [product]
  source:
    sampled: {from: "The inbox, January to June", how: "One a thread", bias: English only.}

credentials:
  env: [OPENAI_API_KEY, ANTHROPIC_API_KEY]
  access: The team's vault.
  expect: output.route != ""

known_gaps:
  - {gap: No weekend traffic., closes: Sample two weekends.}
"""

SMALLEST = """\
name: ticket-router
goal: {decision: Adopt the new route list if it wins.}
models:
  under_test: {id: openai/gpt-4o-mini-2024-07-18}
prompts: {entry_point: "router.triage:route", files: [router/routes.md], baseline: main}
measure:
  columns:
    acted: output.route != "none"
    correct: output.route == case.route
  metric: {name: routed right, value: correct, where: not control}
  guardrail: {name: routed off-topic, value: acted, where: control, at_most: 5%}
  act_at: 80%
  min_effect: 10pp
data:
  cases: cases.csv
  inputs: [message]
  control: case.route == "none"
  source:
    sampled: {from: The inbox}
credentials: {env: [OPENAI_API_KEY]}
"""

FILES = {
    "scorers.py": 'def same_route(case, output):\n    return case["route"] == output["route"]\n',
    "cases.csv": cases(300),
}
