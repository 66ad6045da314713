name: shop
goal: {decision: Ship the new prompt if it wins.}
models:
  under_test: {id: openai/gpt-4o-mini-2024-07-18}
  judge: {id: anthropic/claude-haiku-4-5-20251001}
prompts:
  entry_point: shop.app:answer
  files: [shop/prompt.txt]
  baseline: main
measure:
  columns:
    correct: output == case.answer
    sound: {judge: "Is it an answer?", sees: [question]}
  also: [{name: sound, value: sound}, {name: steps, value: mean(trace.steps)}]
  metric: {name: right, value: correct}
  guardrail: {none: Only one answer is right.}
  act_at: 60%
  min_effect: 10pp
data:
  cases: cases.csv
  id: id
  headline: all
  inputs: [question]
  source: {generated: {model: a script}}
known_gaps:
  - {gap: The cases are synthetic.}
credentials:
  env: [OPENAI_API_KEY]
