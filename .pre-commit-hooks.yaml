- id: scaffold-check
  name: scaffold check
  description: Find the gaps in eval plans, without calling a model or running the app.
  entry: scaffold check
  language: python
  files: (^|/)plan\.ya?ml$
  require_serial: true
