"""Compares two models, or two prompts, on the same deals or questions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from arena.standings.results import Played, whole_deals
from games import Stopped
from ratings.seeds import pooled_interval


@dataclass(frozen=True, slots=True)
class Difference:
    task: str
    pairs: int
    """Deals or questions that both were scored on."""
    base: float
    trained: float
    interval: tuple[float, float] | None
    """95%, of trained less base."""


def returns_by_deal(matches: Iterable[Played], agent: str) -> dict[int, float]:
    by_deal = defaultdict(list)
    for match in whole_deals(matches):
        if agent in match.seats:
            by_deal[match.deal].append(match.returns[match.seats.index(agent)])
    return {deal: fmean(returns) for deal, returns in by_deal.items()}


def pooled(
    task: str, seeds: Sequence[tuple[Mapping[int, float], Mapping[int, float]]], width: float
) -> Difference:
    """From each seed's scores before and after. They lie in a range of this `width`."""
    shared = [key for key in seeds[0][0] if all(key in own for pair in seeds for own in pair)]
    if not shared:
        raise Stopped(f"every deal of {task} was void for one of the two that are compared")
    gains = [{key: trained[key] - base[key] for key in shared} for base, trained in seeds]
    before, after = (fmean(pair[side][key] for pair in seeds for key in shared) for side in (0, 1))
    interval = pooled_interval(gains, (-width, width))
    return Difference(task, len(shared), before, after, interval)
