"""The table of traits. Each is a step that wraps `inner`, the app so far.

`sources.py` has the names that a step can use. Lines above `---` run as the app is imported.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Trait:
    python: str | None
    node: str | None
    """None if an app in that language cannot have the trait."""
    tags: frozenset[str]
    """What it offers to events, and what `oracle.py` must allow for. See `TAGS`."""
    needs: frozenset[str]
    """Tags that the client or another trait must have. `!tag` is one that none may have."""
    files: dict = field(default_factory=dict)
    plan: dict = field(default_factory=dict)
    """Keys to set in the plan, as `prompts.volatile`."""
    prepare: object = None
    """A function of the trial, called before the first run."""


TAGS = {
    "innermost": "It wraps the request itself, and no other trait.",
    "outermost": "It wraps every other trait.",
    "stamped": "Its exchange with a tool holds a new id or a secret, so it cannot be replayed.",
    "unrecordable": "It acts through a socket, a child process or a file.",
    "parallel": "Two exchanges of one ticket and arm can be under way at once.",
    "detached": "It acts after its call has returned, so the run may end first.",
    "noisy": "Its requests or outputs differ between two plain runs.",
    "noisy answer": "Its answer holds a new id.",
    "mails its answer": "It sends its answer to a tool. With a noisy one, it is `stamped`.",
    "queue": "One thread sends the requests of many calls.",
    "reads headers": "It needs a header of its model's response, which a batch does not give.",
    "timed": "Its output depends on how long its model takes, of which a batch says nothing.",
    "account": "A tool keeps state for each revision of the prompt, so arms must differ in that.",
    "conversation": "A user talks to it, and its output is the messages.",
    "raises": "Some of its calls fail in the plain run too.",
    "counted by rule": "Its calls of a tool are counted under a rule's name.",
    "unsound": "The product may refuse it.",
    "contested": "Calls that act share a file, so those that overlap are unknown.",
    "must not ship": "Its candidate only seems as good as the baseline.",
}
TRAITS = {}


def trait(name, python, node=None, *, tags="", needs="", **more):
    words = (frozenset(filter(None, text.split(", "))) for text in (tags, needs))
    TRAITS[name] = Trait(python, node, *words, **more)
