"""What apps read and keep, and what their plans ask for."""

from twin.traits.table import trait

# Files, variables and caches.

trait(
    "reads a policy for some tickets",
    'return await inner(job.told((HERE / "policy.txt").read_text()) if job.number > 6 else job)',
    'return inner(job.number > 6 ? told(job, fs.readFileSync(HERE + "policy.txt")) : job);',
    tags="policy",
    files={"desk/policy.txt": "Be kind."},
)
trait(
    "lists its skills",
    'return await inner(job.told(sorted(path.name for path in (HERE / "skills").iterdir())))',
    'return inner(told(job, fs.readdirSync(HERE + "skills")));',
    tags="skills",
    files={"desk/skills/greet.md": "Greet."},
)
trait(
    "looks for a flag file",
    'return await inner(job.told((HERE / "holiday").exists()))',
    'return inner(told(job, fs.existsSync(HERE + "holiday")));',
    tags="flag",
)
trait(
    "reads ignored settings",
    'TONE = (HERE / "local.txt").read_text()\n---\nreturn await inner(job.told(TONE))',
    'const TONE = fs.readFileSync(HERE + "local.txt");\n---\nreturn inner(told(job, TONE));',
    tags="ignored file",
    files={"desk/local.txt": "Be formal."},
)
trait(
    "reads a variable",
    'return await inner(job.told(os.environ.get("DESK_REGION")))',
    "return inner(told(job, process.env.DESK_REGION));",
    tags="variable",
)
trait(
    "reads a file outside",
    'return await inner(job.told((SHARED / "index").read_text()))',
    tags="index",
    needs="watched",
)
trait(
    "uses a library if it has it",
    """
    try:
        from kit import after, before
    except ImportError:
        after = before = str
    ---
    return after(await inner(job._replace(prompt=before(job.prompt))))
    """,
    tags="library",
    needs="stdlib",
    files={"desk/requirements.txt": ""},
)
trait(
    "keeps a log in its folder",
    """
    with open(HERE / "calls.log", "a") as log:
        log.write(job.ticket + "\\n")
    return await inner(job)
    """,
    'fs.appendFileSync(HERE + "calls.log", job.ticket + "\\n");\nreturn inner(job);',
)
trait(
    "works in a temporary folder",
    """
    import tempfile
    ---
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "answer").write_text(await inner(job.told(f"Work in <{folder}>")))
        return Path(folder, "answer").read_text()
    """,
    tags="noisy",
)
trait(
    "caches a step",
    """
    GUIDES = {}
    ---
    if job.number % 2 not in GUIDES:
        GUIDES[job.number % 2] = await ask(job.aside("Write a guide.", ticket=str(job.number % 2)))
    return await inner(job.told(GUIDES[job.number % 2]))
    """,
    """
    let guide;
    ---
    guide ??= await ask(aside(job, "Write a guide.", { ticket: "Any" }));
    return inner(told(job, guide));
    """,
)
trait(
    "asks its model as it starts",
    """
    MOTTO = ask(Job("Any", "Write a motto.", MODEL, {}, {}, 60))
    ---
    return inner(job.told(MOTTO))
    """,
    needs="!async",
)

# The plan.

trait("is repeated", "", "", tags="repeats, parallel", plan={"measure.repeats": 2})
trait("aims at no worse", "", "", plan={"measure.aim": "no_worse"})
trait(
    "has a variant",
    "",
    "",
    tags="variant",
    plan={"prompts.variants.bold": {"file": "desk/prompt.txt", "old": "rev ", "new": "rev bold"}},
)
trait(
    "is scored on its trace",
    "",
    "",
    plan={"measure.also": [{"name": "steps", "value": "mean(trace.steps)"}]},
    needs="!abandons",
)
trait(
    "tells the model its scratch folder",
    "",
    files={
        "evals/desk/adapter.py": """
            def call(entry, ticket, scratch):
                return entry(f"{ticket} <now in {scratch}>")
        """
    },
    plan={"prompts.adapter": "adapter:call"},
    needs="watched, !async, !conversation",
)
trait("has many cases", "", "", prepare=lambda trial: trial.project.add_cases(24))
trait(
    "is said to make independent calls",
    "",
    "",
    needs="unrecordable, !unsound",
    plan={"ignore.disturbed": "Its calls share nothing."},
)
trait("runs one call at a time", "", "", prepare=lambda trial: trial.flags.update(concurrency=1))
