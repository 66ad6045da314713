# The change looks harmless, and with this model it is not: expect the verdict `worse`.
name: sentiment

goal:
  decision: Merge the prompt that asks for one word if it wins. Otherwise keep the one on main.
  background: Negative reviews go to the support team. One that is missed gets no reply.
  today: The prompt asks an open question, and the app looks for a label in the reply.
  failure:
    quote: The reply talks about the review and names neither label.
    source: Trying the prompt on main.
    frequency: unknown
  unlocks: Sorting reviews with a model small enough for a laptop.

models:
  under_test:
    id: HuggingFaceTB/SmolLM2-360M-Instruct
    why: It runs on a CPU, behind any server that speaks OpenAI's chat API.

prompts:
  entry_point: reviews.sentiment:classify
  files: [reviews/prompt.txt]
  baseline: main  # The candidate is the working tree.
  env:
    SENTIMENT_MODEL: HuggingFaceTB/SmolLM2-360M-Instruct  # Change `models` with it.

measure:
  columns:
    answered: output != "unsure"
    correct: output == case.sentiment
    praised: output == "positive"
  coverage: {name: answered, value: answered}
  metric: {name: labelled right, value: correct}
  guardrail:
    name: complaints read as praise
    value: praised
    where: control
    at_most: 20%
    blocks: Calling every review positive, which always gives an answer.
  baseline_score: unknown
  act_at: 80%
  min_effect: 30pp

data:
  cases: cases.csv
  inputs: [review]
  labels: [sentiment]
  control: case.sentiment == "negative"
  headline: all  # Every case is synthetic.
  source:
    generated:
      model: Claude
      prompt: cases-prompt.md
      count: 40
      varies: [product, sentiment, whether the opinion is stated]
      distinct: Each review is about another product.

credentials:
  env: [OPENAI_BASE_URL, OPENAI_API_KEY]
  access: Start a local server, and give its address with /v1. Any key will do for it.
  expect: output in ["positive", "negative", "unsure"]

known_gaps:
  - gap: A model wrote and labelled every case. They are synthetic, short, and never mixed.
    closes: Replace them with a sample of real reviews.
  - gap: Nobody has counted how often real reviews go unlabelled.
    closes: Read 100 replies from production.

ignore:
  no-review: This is an example, and nobody has reviewed its model.
  control-share: The controls are one of the two labels, and count in the metric too.
