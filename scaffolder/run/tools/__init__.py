"""`prompts.tools` while a run lasts. `apps/tool_rules.py` says which rule holds for a request.

- `arm_rules.py`: each arm's rules, with its own variables and functions.
- `guard.py`: what is refused, what has a fixed answer, and the lines that the plan lacks.
"""
