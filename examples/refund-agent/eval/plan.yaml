# The agent's tools would pay real money. Under `tools`, none of them is reached.
name: refund-agent

goal:
  decision: Merge the prompt with the 30-day rule if the agent then refunds the right orders.
  background: A refund cannot be taken back.
  today: The prompt does not mention the rule.
  failure:
    quote: It refunded a sofa that was delivered three months ago.
    source: A made-up complaint, for this example.
    frequency: unknown
  unlocks: Refunds with no person involved.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is cheap, and it calls tools.

prompts:
  entry_point: desk.agent:reply
  files: [desk/prompt.txt]
  baseline: main
  tools:
    "desk.agent:issue_refund": {returns: {ok: true}}
    "desk.agent:find_order": {function: "fakes:find_order"}  # With a real order system: replay
    analytics.shop.example: block
    others: stop

measure:
  columns:
    refunded: '"issue_refund" in trace.tools'
    right: refunded == case.due
  metric: {name: decided right, value: right}
  guardrail:
    name: due refunds paid
    value: refunded
    where: case.due
    at_least: 70%
    blocks: Refusing everyone.
  baseline_score: unknown
  act_at: 80%
  min_effect: 40pp

data:
  cases: cases.csv
  inputs: [message]
  labels: [due]
  types: {due: bool}
  control: not case.due
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 40
      varies: [item, wording]
      distinct: No order is asked about twice.

credentials:
  env: [OPENAI_API_KEY]
  access: Make a key in your provider's console.
  expect: output != ""

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic and short.
    closes: Replace them with a sample from production.
  - gap: Nobody has counted how often the prompt on main fails.
    closes: Read 100 replies from production.

ignore:
  control-share: Refusing rightly is half of the job.
  no-review: This is an example, and nobody has reviewed its model.
