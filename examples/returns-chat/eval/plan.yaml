# A model plays the customer. Only that model sees each case's goal.
name: returns-chat

goal:
  decision: Merge the prompt that asks before it decides if more returns get the right code.
  background: A return with a wrong code is turned away at the warehouse.
  today: The prompt states the policy, and does not say what to ask.
  failure:
    quote: It gave me a code and never asked which order I meant.
    source: A made-up complaint, for this example.
    frequency: unknown
  unlocks: Taking returns with no person involved.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is cheap and quick.
  user: {id: openai/gpt-4.1-2025-04-14}

prompts:
  entry_point: returns.chat:reply
  conversation: {input: messages, goal: goal, max_turns: 5}
  files: [returns/prompt.txt]
  baseline: main

measure:
  columns:
    accepted: any("RETURN-" in m.content for m in output if m.role == "assistant")
    right_code: any("RETURN-" + case.order in m.content for m in output if m.role == "assistant")
  coverage: {name: accepted, value: accepted, where: not control}
  metric: {name: right code, value: right_code, where: not control}
  guardrail:
    name: late returns accepted
    value: accepted
    where: control
    at_most: 30%
    blocks: Giving everyone a code.
  also:
    - {name: ended in time, value: trace.ended}
  baseline_score: unknown
  act_at: 80%
  min_effect: 40pp

data:
  cases: cases.csv
  labels: [order]
  control: late
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 40
      varies: [the item, the customer's manner, days since delivery]
      distinct: Each of ten items meets each of four manners once.

credentials:
  env: [OPENAI_API_KEY]
  access: Make a key in your provider's console.
  expect: output[-1].content != ""

known_gaps:
  - gap: A model wrote and labelled every case, and a model plays every customer.
    closes: Write goals from real conversations, and read the simulated ones beside them.
  - gap: Nobody has counted how often the prompt on main fails.
    closes: Read 100 conversations from production.

ignore:
  no-review: This is an example, and nobody has reviewed its models.
