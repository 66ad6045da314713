# The columns read the agent's tool calls from its requests. There is no adapter.
name: order-agent

goal:
  decision: Merge the prompt that forbids guessing if the agent looks up more orders.
  background: A customer who is told a made-up status writes again, and is angry.
  today: The prompt does not mention the tool.
  failure:
    quote: It says that the order is on its way, and has not looked.
    source: A made-up complaint, for this example.
    frequency: unknown
  unlocks: Answering questions about orders with no person involved.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is cheap, and it calls tools.

prompts:
  entry_point: desk.agent:reply
  files: [desk/prompt.txt]
  baseline: main

measure:
  columns:
    looked_up: '"find_order" in trace.tools'
    right_order: any(call.arguments.get("number") == case.order for call in trace.tool_calls)
  coverage: {name: looked up, value: looked_up, where: not control}
  metric: {name: found the order, value: right_order, where: not control}
  guardrail:
    name: needless lookups
    value: looked_up
    where: control
    at_most: 30%
    blocks: Calling the tool for every message.
  also:
    - {name: steps, value: mean(trace.steps)}
  baseline_score: unknown
  act_at: 80%
  min_effect: 40pp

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
      varies: [wording, whether an order is named]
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
  no-review: This is an example, and nobody has reviewed its model.
