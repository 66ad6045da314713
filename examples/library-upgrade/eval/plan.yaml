# The prompt stays as it is. The branch changes one line of requirements.txt.
name: library-upgrade

goal:
  decision: Merge the upgrade to pydantic 2 if the app finds orders as well as before.
  background: A message whose order is not found waits for a person to read it.
  today: The model replies in JSON, and pydantic 1 checks the reply.
  failure:
    quote: pydantic 1 gets no new features, and other libraries have dropped it.
    source: Written for this example.
    frequency: unknown
  unlocks: Upgrading the libraries that need pydantic 2.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is the model on main.

prompts:
  entry_point: orders.lookup:find_order
  files: [orders/prompt.txt]
  baseline: main

measure:
  columns:
    correct: output == case.order
    found: output != "none"
  metric: {name: found right, value: correct, where: not control}
  guardrail:
    name: invented an order
    value: found
    where: control
    at_most: 20%
    blocks: Taking any word for an order.
  aim: no_worse
  baseline_score: unknown
  act_at: 90%
  min_effect: 15pp  # The largest loss that the upgrade is worth.

data:
  cases: cases.csv
  inputs: [message]
  labels: [order]
  control: case.order == "none"
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 40
      varies: [whether the order is digits or a code, the request]
      distinct: Each message asks for something else.

credentials:
  env: [OPENAI_API_KEY]
  access: Use your own key.
  expect: output != ""

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic, short, and name one order each.
    closes: Replace them with a sample of real messages.
  - gap: Nobody has counted how often real orders go unfound.
    closes: Read 100 messages from production.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
  too-few-cases: These cases rule out a loss of 15 points only if the arms nearly always agree.
