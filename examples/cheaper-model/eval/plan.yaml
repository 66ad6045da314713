# The prompt stays as it is. The branch changes one line, to a cheaper model.
name: cheaper-model

goal:
  decision: Move to the smaller model if it is no worse. Otherwise keep paying for the larger one.
  background: Each message goes to the queue for its intent. A wrong queue costs the customer a day.
  today: A large model sorts every message.
  failure:
    quote: Sorting messages into four queues costs as much as writing the replies.
    source: Written for this example.
    frequency: unknown
  unlocks: Sorting chat messages too, on the same budget.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    baseline: openai/gpt-4.1-2025-04-14  # Remove this line once the change is merged.
    why: It is the next size down from the model on main.

prompts:
  entry_point: parcels.intent:classify
  files: [parcels/intent.py]
  baseline: main

measure:
  columns:
    correct: output == case.intent
  metric: {name: sorted right, value: correct}
  guardrail:
    none: The four intents are equally common, so one answer for all scores 25%.
  also:
    - {name: cost, value: mean(cost)}
  aim: no_worse
  baseline_score: unknown
  act_at: 90%
  min_effect: 10pp  # The largest loss that the saving is worth.

data:
  cases: cases.csv
  inputs: [message]
  labels: [intent]
  slices: [intent]
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 60
      varies: [intent, whether the intent is named]
      distinct: Each message describes another situation.

credentials:
  env: [OPENAI_API_KEY]
  access: Use your own key.
  expect: output in ["track", "reschedule", "damage", "return"]

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic, short, and have one intent each.
    closes: Replace them with a sample of real messages.
  - gap: Nobody has counted how often real messages reach the wrong queue.
    closes: Read 100 messages from production.

ignore:
  no-review: This is an example, and nobody has reviewed its models.
  too-few-cases: Sixty cases rule out a loss of 10 points only if the models nearly always agree.
