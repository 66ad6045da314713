"""Apps whose plan has `prompts.tools`.

The plain run calls every tool. `oracle.py` knows the tools `replaced` and `replayed` by name.
"""

from twin.traits.table import trait


def rules(**by_name):
    def prepare(trial):
        trial.project.plan["prompts"].setdefault("tools", {}).update(by_name)

    return prepare


trait(
    "has a function replaced",
    """
    async def pay_back(ticket):
        await tool("replaced", Job(ticket, *[None] * 5))
        return {"paid": True}
    BY_NAME = {"pay": pay_back}
    ---
    return await inner(job.told(await BY_NAME["pay"](job.ticket)))
    """,
    needs="function",
    prepare=rules(**{"desk.app:pay_back": {"returns": {"paid": True}}}),
)
trait(
    "has a function replayed",
    """
    async def look_up(ticket):
        return (await tool("replayed", Job(ticket, *[None] * 5)),), {1}
    ---
    return await inner(job.told(await look_up(f"Ticket {job.number}: ")))
    """,
    tags="counted by rule, replayed tool, http tool",
    needs="function, !replayed tool",
    prepare=rules(**{"desk.app:look_up": "replay"}),
)
trait(
    "lists a live function that keeps state",
    """
    BOOKED = {}
    async def book(ticket):
        BOOKED[ticket] = await tool("book", Job(ticket, *[None] * 5))
    ---
    await book(job.ticket)
    return await inner(job.told(BOOKED[job.ticket]))
    """,
    tags="counted by rule, http tool",
    needs="function",
    prepare=rules(**{"desk.app:book": "live"}),
)
trait(
    "has an address replaced",
    'return await inner(job.told(await tool("replaced", job, "PUT")))',
    'return inner(told(job, await tool("replaced", job, "PUT")));',
    needs="function, !unseen",
    prepare=rules(**{"localhost/replaced": {"returns": '"ok"'}}),
)
trait(
    "has an address replayed",
    """
    found = await tool("replayed", job._replace(ticket=f"Ticket {job.number}: "))
    return await inner(job.told(found))
    """,
    """
    const ticket = job.ticket.split(":")[0] + ": ";
    return inner(told(job, await tool("replayed", { ...job, ticket })));
    """,
    tags="counted by rule, replayed tool, http tool",
    needs="function, !unseen, !replayed tool",
    prepare=rules(**{"localhost/replayed": "replay"}),
)
trait(
    "may reach only what the plan lists",
    "return await inner(job)",
    "return inner(job);",
    needs="function",
    prepare=rules(TOOLS_URL="live", localhost="live", others="stop"),
)
