from check.harness import cases, fails, passes


def pinning(where):
    return {"measure.must_pass.value": "correct", "measure.must_pass.where": where}


def marked(mark):
    return {"files": {"cases.csv": cases(50, bug=lambda n: mark if n == 1 else "")}}


TRIALS = [
    fails("pin-reads-output", "through a column", pinning("acted"), says="`output`"),
    passes("pin-reads-output", "the controls", pinning("control")),
    fails("pin-never-runs", "no mark", pinning("case.bug"), **marked("No"), says="pins no case"),
    passes("pin-never-runs", "a bug's number", pinning("case.bug"), **marked("BUG-7")),
]
