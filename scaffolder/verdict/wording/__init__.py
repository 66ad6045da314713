"""Every sentence of a verdict. The terminal, the Markdown summary and the page share them.

- `opening`: the headline, and what happened to the metric.
- `score`: the same for one version alone.
- `decisions`: either of those, in one form.
- `reasons`: why an arm does not ship, cautions about its figures, and what to do next.
- `caveats`: the notes about the run as a whole.
- `details`: the lines further down, on cases, errors, the judge and the calls.
"""
