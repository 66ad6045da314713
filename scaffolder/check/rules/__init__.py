"""The rules of `scaffold check`, with one module or package for each section of the plan.

To add a rule:

1. Write a function in the module for its section. Every module here is imported, so there is no
   list to extend. The docstring is the rule's manual entry: the reason, then the fix.
   `Severity` says how to choose between an error, a warning and a question.

       @rule("many-repeats", Severity.WARNING)
       def many_repeats(context: CheckContext) -> Iterator[Finding]:
           '''Past ten repeats, more cases narrow an interval faster than more repeats do.

           Lower `measure.repeats`, and add cases.
           '''
           if context.plan.measure.repeats > 10:
               yield Finding("over ten repeats", ("measure", "repeats"), "add cases instead")

2. Add a `fails` and a `passes` trial in `tests/check/trials/`.
3. Run `UPDATE_GENERATED=1 pytest -k drifted`, which writes its entry in `docs/rules.md`.
"""
