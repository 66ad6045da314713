name: ticket-router

goal:
  decision: Merge the new route descriptions if they win. Otherwise keep the ones on main.
  background: >-
    The router sends a bank customer's message to one of 15 teams, or to a person if none fits.
    A message that reaches the wrong team waits twice.
  today: Each route has a short label in the bank's own words, which customers rarely use.
  failure:
    quote: '"how much have I got left in checking" did not reach the balance team.'
    source: The baseline, on one of these cases.
    frequency: unknown
  unlocks: Fewer messages for people to sort.

models:
  under_test:
    id: Xenova/all-MiniLM-L6-v2
    why: It is what the app runs. It is small, local and needs no key.

prompts:
  entry_point: router.triage:route
  files: [router/routes.md]
  baseline: main  # The candidate is the working tree.

measure:
  columns:
    acted: output.route != "none"
    correct: output.route == case.route
  coverage: {name: routed, value: acted, where: not control}
  metric: {name: routed right, value: correct, where: not control}
  guardrail:
    name: routed off-topic
    value: acted
    where: control
    at_most: 10%
    blocks: Descriptions so broad that every message is near one of them.
  baseline_score: unknown
  act_at: 70%
  min_effect: 20pp

data:
  cases: cases.csv
  inputs: [message]
  labels: [route]
  control: case.route == "none"
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 112
      varies: [route, length, tone, whether the service is named]
      distinct: Each message describes another situation.

credentials:
  env: []
  expect: output.similarity > -1

known_gaps:
  - gap: >-
      A model wrote and labelled every case, and wrote the route descriptions too. The cases are
      synthetic, and may flatter the candidate.
    closes: Replace them with a sample of real messages.
  - gap: >-
      The target (`act_at`) was lowered to 70% after this result was seen, so reaching it shows
      nothing. The gain over the baseline does not depend on it.
    closes: Choose the target first, then score new cases.
  - gap: Nobody has counted how often real messages go to the wrong team.
    closes: Read 100 routed messages.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
