"""Drawing a scenario from a seed, and shrinking one that fails."""

import random
import shlex
from dataclasses import dataclass, replace
from itertools import takewhile

from twin.clients import CLIENTS
from twin.events import EVENTS, FIRST_RUN
from twin.traits import TRAITS

SIMPLEST_CLIENTS = ("urllib", "httpx2, async", "node fetch")


@dataclass(frozen=True)
class Scenario:
    client: str
    traits: tuple[str, ...] = ()
    events: tuple[str, ...] = (FIRST_RUN,)

    def __str__(self):
        return f"{self.client}; {'; '.join(self.traits) or 'no traits'}; {' > '.join(self.events)}"

    @property
    def arguments(self):
        """The options of `python -m twin` that run this scenario."""
        traits = (word for name in self.traits for word in ("-t", name))
        events = (f"--event={name}" for name in self.events)
        return shlex.join(["-c", self.client, *traits, *events])

    @property
    def library(self):
        return CLIENTS[self.client]

    @property
    def parts(self):
        """The traits, innermost first."""
        parts = map(TRAITS.get, self.traits)
        return sorted(parts, key=lambda x: ("outermost" in x.tags) - ("innermost" in x.tags))

    @property
    def tags(self):
        holders = [*self.parts, *map(EVENTS.get, self.events)]
        return self.library.tags.union(*(each.tags for each in holders))

    @property
    def api(self):
        chosen = [tag.split()[0] for tag in self.tags if tag.endswith(" API")]
        return chosen[0] if chosen else "chat" if "chat" in self.tags else "messages"

    @property
    def is_possible(self):
        language = "node" if "node" in self.tags else "python"
        if any(getattr(each, language) is None for each in self.parts):
            return False
        if any("last" in EVENTS[name].tags for name in self.events[:-1]):
            return False
        holders = [*self.parts, *map(EVENTS.get, self.events)]
        for holder in holders:
            others = self.library.tags.union(*(x.tags for x in holders if x is not holder))
            if any((need.lstrip("!") in others) == need.startswith("!") for need in holder.needs):
                return False
        return True


def draw(seed, more_traits=0):
    """Return the seed's scenario, which is the same whatever is installed.

    Most faults take two or three traits together, so `more_traits` finds them in fewer seeds.
    """
    dice = random.Random(seed)
    [client] = dice.choices(list(CLIENTS), [each.weight for each in CLIENTS.values()])
    scenario = Scenario(client, events=())
    sound = [name for name, each in TRAITS.items() if "unsound" not in each.tags]
    unsound = [name for name in TRAITS if name not in sound]
    pools = [sound] * (dice.randint(2, 6) + more_traits)
    pools += [["streams"]] * (dice.random() < 0.2)
    pools += [unsound] * (dice.random() < 0.2)
    dice.shuffle(pools)
    for names in pools:
        scenario = _extended(dice, scenario, "traits", dict.fromkeys(names, 1))
    for _ in range(dice.choice((1, 1, 2))):
        weights = {name: each.weight for name, each in EVENTS.items() if each.weight}
        scenario = _extended(dice, scenario, "events", weights)
    # An edit needs a run before it. A fault or a stop can also meet a run that has nothing cached.
    can_start = len(scenario.events) > 1 or "disturbs" in scenario.tags
    if can_start and dice.random() < 0.7:
        return scenario
    return replace(scenario, events=(FIRST_RUN, *scenario.events))


def _extended(dice, scenario, field, weights):
    """Add one of the names that fit, drawn by weight, if there is any."""
    has = getattr(scenario, field)
    for name in sorted(weights, key=lambda name: dice.expovariate(weights[name])):
        longer = replace(scenario, **{field: (*has, name)})
        if name not in has and longer.is_possible:
            return longer
    return scenario


def shrink(scenario, fails):
    """Return a scenario that `fails`, from which no one trait or event can be taken."""
    tried = {scenario}
    while True:
        for simpler in _simpler(scenario):
            if simpler not in tried and simpler.events and simpler.is_possible:
                tried.add(simpler)
                if fails(simpler):
                    scenario = simpler
                    break
        else:
            return scenario


def _simpler(scenario):
    for client in takewhile(scenario.client.__ne__, SIMPLEST_CLIENTS):
        if CLIENTS[client].is_installed:
            yield replace(scenario, client=client)
    yield replace(scenario, events=(FIRST_RUN,))
    for field in ("events", "traits"):
        names = getattr(scenario, field)
        for left_out in names:
            yield replace(scenario, **{field: tuple(name for name in names if name != left_out)})
