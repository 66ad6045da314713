- id: scaffold-check
  name: scaffold check
  description: Find the gaps in the evals that a commit touches, without calling a model or running the app.
  entry: scaffold check --touched
  language: python
  always_run: true # A commit that only deletes files passes no file name.
  require_serial: true
