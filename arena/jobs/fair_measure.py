"""Refuses matches whose mean return would not measure the agent."""

from collections import Counter
from collections.abc import Sequence

from arena.records import Match
from arena.store.redaction import without_secrets
from games import InputError, Stopped


def check_measures(matches: Sequence[Match], agent: str) -> None:
    """Raise unless the returns of `matches` say how well `agent` plays.

    An opponent that forfeits or crashes in most of the matches in which it is asked cannot play
    that game, which is an `InputError`. Any other void match raises `Stopped`, since those that
    are left are no fair sample: they may be just the short ones.
    """
    asked: Counter[tuple[str, str]] = Counter()
    failed: dict[tuple[str, str], list[Match]] = {}
    for match in matches:
        seats = {turn.seat for turn in match.turns} | {match.offender}
        names = {name for seat, name in enumerate(match.seats) if seat in seats}
        asked.update((match.game, name) for name in names)
        if match.offender is not None and (match.outcome == "forfeit" or match.fault == "error"):
            failed.setdefault((match.game, match.seats[match.offender]), []).append(match)
    for (game, name), own in failed.items():
        if name != agent and len(own) > asked[game, name] / 2:
            raise InputError(
                f"{name} cannot play {game}: it forfeited or failed in {len(own):,} of "
                f"{asked[game, name]:,} matches ({_reason(own[0])}), so a return against it "
                f"says nothing of {agent}. Choose an opponent that plays this game."
            )
    if void := [match for match in matches if match.outcome == "void"]:
        raise Stopped(
            f"{len(void):,} of {len(matches):,} matches are void, the first in {void[0].game} "
            f"through {_reason(void[0])}. The rest would be no fair measure of {agent}."
        )


def _reason(match: Match) -> str:
    return str(without_secrets(match.reason or match.fault))
