# F1 is pooled over all cases, from three counts.
name: ingredient-extractor

goal:
  decision: Merge the prompt that asks for every ingredient if F1 rises.
  background: The ingredients become a shopping list.
  today: The prompt asks for the main ingredient.
  failure:
    quote: The list had the eggs, and no flour.
    source: A made-up complaint, for this example.
    frequency: unknown
  unlocks: Shopping lists that need no checking.

models:
  under_test:
    id: openai/gpt-4.1-mini-2025-04-14
    why: It is cheap, and it replies in JSON.

prompts:
  entry_point: recipes.extraction:ingredients
  files: [recipes/prompt.txt]
  baseline: main

measure:
  columns:
    hits: len(set(output) & set(case.ingredients))
    found: len(set(output))
    wanted: len(set(case.ingredients))
  coverage: {name: named any, value: found > 0, where: not control}
  metric: {name: F1, value: 2 * sum(hits) / (sum(found) + sum(wanted))}
  guardrail:
    name: made-up ingredients
    value: found > 0
    where: control
    at_most: 30%
    blocks: Listing every noun, which misses nothing.
  also:
    - {name: precision, value: sum(hits) / sum(found)}
    - {name: recall, value: sum(hits) / sum(wanted)}
  baseline_score: unknown
  act_at: 0.8
  min_effect: 0.3

data:
  cases: cases.jsonl
  inputs: [step]
  labels: [ingredients]
  control: len(case.ingredients) == 0
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 40
      varies: [dish, number of ingredients]
      distinct: No ingredient comes twice.

credentials:
  env: [OPENAI_API_KEY]
  access: Make a key in your provider's console.
  expect: len(output) > 0

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic and short.
    closes: Replace them with a sample from production.
  - gap: Nobody has counted how often the prompt on main fails.
    closes: Read 100 replies from production.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
