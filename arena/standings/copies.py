"""Finds matches that are copies of another run's, as in a copied folder."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from arena.store.reader import Summary


def without_copies(matches: Sequence[Summary], counted: Sequence[Summary]) -> list[Summary]:
    """Those of a run's matches, given in schedule order, that are not among the `counted` ones.

    A table is a copy up to its first deal that went another way. From there on it was played
    again, and a match that happens to repeat counts: leaving it out would favour rare results.
    """
    if not counted:
        return list(matches)
    seeds = {match.seed for match in matches}
    earlier = defaultdict(list)
    for match in counted:
        if match.seed in seeds:
            earlier[_place(match)].append(match)
    kept: list[Summary] = []
    played_again = set()
    for (*_, table), group in groupby(matches, lambda m: (m.deal, m.seed, m.table)):
        seatings = list(group)
        own = [m for m in seatings if not any(_same_play(m, e) for e in earlier[_place(m)])]
        # A retried void match, or one that was missing, does not show that the table was replayed.
        if any("void" not in (m.outcome, e.outcome) for m in own for e in earlier[_place(m)]):
            played_again.add(table)
        kept += seatings if table in played_again else own
    return kept


def _place(match: Summary) -> tuple[object, ...]:
    return match.deal, match.seed, match.table, match.rotation, match.rollout


def _same_play(one: Summary, other: Summary) -> bool:
    return (one.line, one.outcome) == (other.line, other.outcome)
