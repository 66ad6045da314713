# A summary has no right answer, so a judge chooses between the old one and the new one.
name: summariser

goal:
  decision: Merge the prompt that leads with the next step if its summaries are preferred.
  background: An agent who takes over a ticket reads its summary first, and often nothing else.
  today: The prompt asks for a summary, and does not say who it is for.
  failure:
    quote: The summary retells the complaint and leaves out what was promised.
    source: Written for this example.
    frequency: unknown
  unlocks: Handing tickets over without a call between the two agents.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: The app calls it.
  judge:
    id: anthropic/claude-haiku-4-5-20251001
    why: No expression can say which summary is more useful, and it is from another family.

prompts:
  entry_point: handover.summary:summarise
  files: [handover/prompt.txt]
  baseline: main

measure:
  columns:
    useful:
      compare: Which summary better tells the next agent what to do, without inventing anything?
      sees: [ticket]
    long: len(output.split()) > 40
  metric: {name: preferred, value: mean(useful)}
  guardrail:
    name: too long
    value: long
    at_most: 10%
    blocks: Repeating the whole ticket, since judges tend to prefer the longer answer.
  baseline_score: 50%  # The baseline ties with itself.
  act_at: 60%
  min_effect: 35pp  # Thirty cases can show only a large preference.

data:
  cases: cases.csv
  inputs: [ticket]
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 30
      varies: [the problem, what was tried, what is still open]
      distinct: Each ticket is about another problem.

credentials:
  env: [OPENAI_API_KEY, ANTHROPIC_API_KEY]
  access: Use your own keys.
  expect: len(output) > 0

known_gaps:
  - gap: A model wrote every ticket. They are synthetic, and much shorter than real ones.
    closes: Replace them with a sample of real tickets.
  - gap: Nobody has counted how often real summaries leave out the next step.
    closes: Read 100 summaries from production.

ignore:
  no-review: This is an example, and nobody has reviewed its models.
  unvalidated-judge: This is an example. `scaffold label` writes the sheet to fill in.
