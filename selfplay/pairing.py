"""Compares two models, or two prompts, on the same deals or questions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from arena.standings.results import Played, whole_deals
from games import Stopped
from ratings.resampling import Tally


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


def paired(
    task: str, base: Mapping[int, float], trained: Mapping[int, float], width: float
) -> Difference:
    """`width` is that of the range which the scores lie in."""
    shared = [key for key in base if key in trained]
    if not shared:
        raise Stopped(f"every deal of {task} was void for one of the two that are compared")
    tally: Tally[str] = Tally()
    for key in shared:
        tally.add(key, task, trained[key] - base[key])
    before, after = (fmean(scores[key] for key in shared) for scores in (base, trained))
    return Difference(task, len(shared), before, after, tally.means((-width, width))[task].interval)
