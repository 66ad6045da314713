name: notice-qa

goal:
  decision: Ship the optimised program if it wins on the holdout. Otherwise keep the one on main.
  background: Residents ask about the town's notices by text message, so answers must be short.
  today: A one-line instruction and no demonstrations, saved in notices/program.json.
  failure:
    quote: The reply repeats the notice, or makes up an answer that the notice does not give.
    source: Reading the program on main.
    frequency: unknown
  unlocks: Answering outside the help desk's hours.

models:
  under_test:
    id: hosted_vllm/HuggingFaceTB/SmolLM2-360M-Instruct
    why: It runs on a CPU, behind any server that speaks OpenAI's chat API.

prompts:
  entry_point: notices.answering:answer
  files: [notices/program.json]
  baseline: main  # The candidate is the working tree, and a search starts from it.
  env:
    NOTICES_MODEL: hosted_vllm/HuggingFaceTB/SmolLM2-360M-Instruct  # Change `models` with it.
  optimize:
    optimizer: gepa  # Or mipro, or bootstrap.
    file: notices/program.json
    program: notices.answering:Reader
    budget: 400
    # The model under test proposes the instructions, unless `model` names a stronger one.

measure:
  columns:
    answered: output.found
    correct: output.answer == case.answer
  coverage: {name: answered, value: answered, where: not control, at_least: 80%}
  metric: {name: answered right, value: correct, where: answered and not control}
  guardrail:
    name: made-up answers
    value: answered
    where: control
    at_most: 20%
    blocks: Answering every question, which gives full coverage.
  baseline_score: unknown
  act_at: 80%
  min_effect: 40pp

data:
  cases: cases.csv
  id: id
  inputs: [notice, question]
  labels: [answer]
  control: case.answer == "unknown"
  headline: all  # Every case is synthetic.
  splits:
    by: topic  # Questions about one notice stay in one split.
    train: [bins, library, pool, parking]
    dev: [allotments, market, ferry, museum, dogs, bridge, clinic, voting, trees, noise]
    holdout: [weddings, buses, floods, schools, fireworks, lights, tennis, tax, cemetery, water,
              choir, grants]
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 104
      varies: [service, kind of fact, whether the notice has the answer]
      distinct: Each notice is about another service, and no question is asked twice.

credentials:
  env: [HOSTED_VLLM_API_BASE]
  access: Start a local server, and give its address with /v1.
  expect: output.answer != ""

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic, and each notice is short.
    closes: Replace them with a sample of residents' questions.
  - gap: An answer counts only if it equals the reference, so a right one in other words fails.
    closes: Add a judged column, and label 100 of its outputs.
  - gap: Nobody has counted how often the program on main fails.
    closes: Read 100 replies from production.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
