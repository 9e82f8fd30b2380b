"""The samplers by name. Several that are joined by `+` act together."""

from functools import cache

from games import InputError
from selfplay.parts import find_part
from selfplay.rollouts import branching, curricula, restarts
from selfplay.rollouts.samplers import FreshDeals, Sampler
from selfplay.rollouts.stored_prefixes import StoredPrefixes

SAMPLERS: dict[str, type[Sampler]] = {
    "fresh": FreshDeals,
    "random_branches": branching.RandomBranches,
    "late_branches": branching.LateBranches,
    "entropy_branches": branching.EntropyBranches,
    "challenges": branching.Challenges,
    "rods": restarts.Rods,
    "sentinel": restarts.Sentinel,
    "scaling_inter": curricula.ScalingInter,
    "sead": curricula.Sead,
    "stored_prefixes": StoredPrefixes,
}


def find_sampler(name: str) -> type[Sampler]:
    if name.startswith("py:") or "+" not in name:
        return find_part(Sampler, name, SAMPLERS)
    return _joined(tuple(dict.fromkeys(part.strip() for part in name.split("+"))))


@cache
def _joined(names: tuple[str, ...]) -> type[Sampler]:
    """A subclass of all of them. Each passes `plan` and `observe` on to the next."""
    if any(name.startswith("py:") for name in names):
        raise InputError("only built-in samplers can be joined by +; subclass them in your own")
    classes = {name: find_part(Sampler, name, SAMPLERS) for name in names}
    if StoredPrefixes in classes.values():
        raise InputError(
            "stored_prefixes begins every match in a stored run, which leaves the other samplers "
            "no fresh deal to work on; take it alone"
        )
    if len(cutting := [name for name, own in classes.items() if own.makes_branches]) > 1:
        raise InputError(
            f"{cutting[0]} and {cutting[1]} both choose where matches begin, and each corrects "
            "only for its own choice; take one of them"
        )
    # The one that makes branches comes first, so that no other's `fixtures` hides its own.
    bases = sorted({*classes.values()} - {FreshDeals}, key=_order)
    return type("+".join(names), (*bases, FreshDeals), {"__module__": __name__})


def _order(sampler: type[Sampler]) -> tuple[bool, str]:
    return not sampler.makes_branches, sampler.__name__
