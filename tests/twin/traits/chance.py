"""What differs from one run to the next: timings, clocks, ids and random samples."""

from twin.traits.table import trait

# Time. A busy machine only makes these steps later, which changes no outcome.

trait(
    "gives a second opinion a deadline",
    """
    if job.number % 4:
        return await inner(job)
    began = time.monotonic()
    try:
        opinion = await finish(start(ask, job.aside("Slowly, and be abandoned.")), 0.05)
    except TimeoutError:
        opinion = None
    return await inner(job.told(opinion if time.monotonic() - began < 0.4 else None))
    """,
    """
    if (job.number % 4) return inner(job);
    const began = Date.now(), late = ask(aside(job, "Slowly, and be abandoned.")).catch(() => {});
    const opinion = await Promise.race([late, pause(0.05)]);
    return inner(told(job, Date.now() - began < 400 ? opinion : undefined));
    """,
    tags="parallel, abandons, timed",
)
trait(
    "times a step",
    """
    if job.number % 4 != 1:
        return await inner(job)
    began = time.monotonic()
    await ask(job.aside("Steadily plan."))
    return await inner(job) + (" late" if time.monotonic() - began > 0.1 else " early")
    """,
    """
    if (job.number % 4 !== 1) return inner(job);
    const began = Date.now();
    await ask(aside(job, "Steadily plan."));
    return await inner(job) + (Date.now() - began > 100 ? " late" : " early");
    """,
    tags="timed",
)
trait(
    "has a slow step",
    """
    PATIENCE = 60
    ---
    if job.number == 2:
        await ask(job.aside("Slowly think.", timeout=PATIENCE))
    return await inner(job)
    """,
    """
    const PATIENCE = 60;
    ---
    if (job.number === 2) await ask(aside(job, "Slowly think.", { timeout: PATIENCE }));
    return inner(job);
    """,
    tags="patience",
)

# Ids, clocks and random samples.

trait(
    "tells the time",
    'return await inner(job.told(f"It is <{time.time()}>"))',
    "return inner(told(job, `It is <${new Date().toISOString()}>`));",
    tags="noisy",
)
trait(
    "tells the time, and the plan says so",
    'return await inner(job.told(f"It is <now {time.time()}>"))',
    "return inner(told(job, `It is <now ${new Date().toISOString()}>`));",
    plan={"prompts.volatile": ["<now [^>]*>"]},
)
trait(
    "samples its examples",
    'import random\n---\nreturn await inner(job.told(f"Like <{random.sample(range(9), 3)}>"))',
    "return inner(told(job, `Example: <${Math.random()}>`));",
    tags="noisy",
)
trait(
    "gives a reference number",
    'return await inner(job) + " " + new_id()',
    'return await inner(job) + " " + newId();',
    tags="noisy, noisy answer",
)
trait(
    "numbers its calls",
    """
    import itertools
    CALLS = itertools.count()
    ---
    return await inner(job) + f" <call {next(CALLS)}>"
    """,
    "let calls = 0;\n---\nreturn await inner(job) + ` <call ${calls++}>`;",
    tags="noisy, noisy answer",
)
