# The judge sees what the model saw, so the app need not return its passages.
name: handbook-rag

goal:
  decision: Merge the prompt that keeps to the passages if more answers are faithful.
  background: Staff act on what the assistant says is policy.
  today: The prompt offers the passages, and does not insist on them.
  failure:
    quote: It states a rule that is not in the handbook.
    source: A made-up complaint, for this example.
    frequency: unknown
  unlocks: Opening the assistant to all staff.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is cheap, and the answers are short.
  judge:
    id: anthropic/claude-haiku-4-5-20251001
    why: It is of another family than the model under test.

prompts:
  entry_point: handbook.answering:answer
  files: [handbook/prompt.txt]
  baseline: main

measure:
  columns:
    faithful:
      judge: Is every claim in the output supported by the passages in the messages?
      sees: [trace.messages]
    retrieved: any(case.topic + ":" in message.content for message in trace.messages)
    declined: '"don''t know" in output'
  coverage: {name: retrieved, value: retrieved}
  metric: {name: faithful, value: faithful}
  guardrail:
    name: needless refusals
    value: declined
    where: control
    at_most: 20%
    blocks: Declining every question, which is always faithful.
  baseline_score: unknown
  act_at: 80%
  min_effect: 40pp

data:
  cases: cases.csv
  inputs: [question]
  labels: [answerable]
  control: case.answerable == "yes"
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 32
      varies: [topic, whether the handbook has the answer]
      distinct: No question is asked twice.

credentials:
  env: [OPENAI_API_KEY, ANTHROPIC_API_KEY]
  access: Make a key in your provider's console.
  expect: output != ""

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic and short.
    closes: Replace them with a sample from production.
  - gap: Nobody has counted how often the prompt on main fails.
    closes: Read 100 replies from production.
  - gap: Nobody has checked the judge.
    closes: Label a sheet from `scaffold label`.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
  unvalidated-judge: This is an example, and nobody has labelled its outputs.
  control-share: The controls are the questions with an answer, and count in the metric too.
