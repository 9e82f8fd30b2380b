"""The events that decided a match, in games whose moves have no price: trades, votes and quests.

They are told from the whole truth, so a seat may read them only once its match is over.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from arena.analysis.playback import Playback
from arena.records import Match
from games.library.negotiation import STARTING_STOCK, Offer
from games.rules import View, player, players
from games.talk import Event

_Step = tuple[int, Event, View]
"""An event of the game, between the turn that caused it and the whole truth after that turn."""


@dataclass(frozen=True, slots=True)
class KeyEvent:
    """One step of a match's story."""

    turn: int
    """Counted from 1."""
    text: str
    loses: Mapping[int, str] = field(default_factory=dict)
    """If this event decided the match: for each seat that lost, how, in a few words."""


def tell(playback: Playback) -> list[KeyEvent]:
    """A match's key events in order; none if its game has no teller."""
    teller = TELLERS.get(playback.rules.name)
    return teller(playback.match, _steps(playback)) if teller else []


def turn_of(event: KeyEvent, match: Match, seat: int) -> int:
    """The event's turn, or in a vote the seat's own."""
    for number in range(event.turn, 0, -1):
        turn = match.turns[number - 1]
        if not {"abstain", "approve"} & set(turn.legal_moves):
            break
        if turn.seat == seat:
            return number
    return event.turn


def gain(stock: Sequence[int], values: Sequence[int]) -> int:
    """What a negotiator has gained since the start, by its own values."""
    return sum((held - STARTING_STOCK) * value for held, value in zip(stock, values, strict=True))


def trade_gain(offer: Event, seat: int, values: Sequence[int]) -> int:
    """What a seat with these values gains if an offer is accepted."""
    resource, give, get = offer["terms"]
    to_proposer = get * values[1 - resource] - give * values[resource]
    return to_proposer if seat == offer["seat"] else -to_proposer


def _steps(playback: Playback) -> Iterator[_Step]:
    """The events of a prefix count as the first turn's."""
    known = 0
    for turn, truth in enumerate(playback.truths()):
        yield from ((max(turn, 1), event, truth) for event in truth["events"][known:])
        known = len(truth["events"])


def _negotiation(match: Match, steps: Iterable[_Step]) -> list[KeyEvent]:
    """Each trade. The one that put the loser behind for good decided the match."""
    told: list[KeyEvent] = []
    offer: Event = {}
    totals, deciding, how, offered_at, cause = [0, 0], 0, "", 0, 0
    loser = match.returns.index(-1) if match.outcome == "finished" and any(match.returns) else None
    for turn, event, truth in steps:
        if event["kind"] == "offer":
            offer, offered_at = event, turn
        elif event["kind"] == "accept":
            gains = [trade_gain(offer, seat, own) for seat, own in enumerate(truth["values"])]
            if loser is not None and totals[loser] >= totals[1 - loser]:
                deciding, how = len(told), "offered" if offer["seat"] == loser else "accepted"
                cause = offered_at if offer["seat"] == loser else turn
            totals = [sum(pair) for pair in zip(totals, gains, strict=True)]
            changes = (f"Player {s + 1} {gains[s]:+d}, to {totals[s]:+d}" for s in range(2))
            terms = f"Player {offer['seat'] + 1} gave {Offer(*offer['terms'])}."
            told.append(KeyEvent(turn, f"{terms} Gains: {'; '.join(changes)}."))
    if loser is not None:
        told[deciding] = replace(
            told[deciding], turn=cause, loses={loser: f"A trade that it {how}"}
        )
    return told


def _avalon(match: Match, steps: Iterable[_Step]) -> list[KeyEvent]:
    """Each quest with the vote that sent it, and the assassination."""
    told: list[KeyEvent] = []
    approving, quests, how = None, 0, ""

    def evil_among(seats: Iterable[int]) -> str:
        return players((seat for seat in seats if match.sides[seat] == "evil"), None)

    for turn, event, truth in steps:
        if event["kind"] == "proposal":
            approving = None
        elif event["kind"] == "vote" and event["approved"]:
            approving = event["approving"]
            good = sum(match.sides[seat] == "good" for seat in approving)
            count = f"{len(approving)} to {len(match.seats) - len(approving)}"
            votes = f"In favour: {players(approving, None)}, of whom {good} good."
            told.append(KeyEvent(turn, f"Quest {quests + 1}'s team was approved {count}. {votes}"))
        elif event["kind"] == "vote" and truth["winner"]:
            how = "A fifth rejected team"
            told.append(KeyEvent(turn, "The fifth team in a row was rejected."))
        elif event["kind"] == "quest":
            quests, how, team = quests + 1, "A third failed quest", event["team"]
            result = "succeeded" if event["succeeded"] else "failed"
            unvoted = " As the fifth proposal, it had no vote." * (approving is None)
            members = f"Team: {players(team, None)}. Evil on it: {evil_among(team)}."
            text = f"Quest {quests} {result} (fail cards: {event['fails']}). {members}{unvoted}"
            told.append(KeyEvent(turn, text))
        elif event["kind"] == "assassination":
            found = match.roles[event["target"]] == "Merlin"
            how = "Three successful quests, and the Assassin missed"
            how = "The Assassin found Merlin" if found else how
            told.append(KeyEvent(turn, f"The Assassin named {_with_role(match, event['target'])}."))
    return _last_decides(match, told, how)


def _werewolf(match: Match, steps: Iterable[_Step]) -> list[KeyEvent]:
    """Each night's victim, and each day's vote."""
    told: list[KeyEvent] = []
    votes: Sequence[tuple[int, int]] = ()
    how, named_at = "", dict[int | None, int]()
    for turn, event, _ in steps:
        if event["kind"] == "kill":
            named_at[event["target"]] = named_at[None] = turn
        elif event["kind"] == "votes":
            votes = event["votes"]
        elif event["kind"] == "dawn":
            how, victim = "A kill at night", _with_role(match, event["dead"])
            text = f"Night {event['day']}: the werewolves killed {victim}."
            told.append(KeyEvent(named_at.get(event["dead"], turn), text))
        elif event["kind"] == "dusk":
            voters = [voter for voter, target in votes if target == event["dead"]]
            wolves = sum(match.roles[voter] == "Werewolf" for voter in voters)
            text = f"Day {event['day']}: the vote eliminated {_with_role(match, event['dead'])}."
            if voters:
                text += f" Voters: {players(voters, None)}. Werewolves among them: {wolves}."
            last = "the last Werewolf" if event["role"] == "Werewolf" else "one of the village"
            how = f"A vote against {last}"
            told.append(KeyEvent(turn, text))
    return _last_decides(match, told, how)


def _last_decides(match: Match, told: list[KeyEvent], how: str) -> list[KeyEvent]:
    if match.outcome != "finished":
        return told
    loses = {seat: how for seat, payoff in enumerate(match.returns) if payoff < 0}
    return [*told[:-1], replace(told[-1], loses=loses)]


def _with_role(match: Match, seat: int | None) -> str:
    return "nobody" if seat is None else f"{player(seat, None)} ({match.roles[seat]})"


TELLERS: dict[str, Callable[[Match, Iterable[_Step]], list[KeyEvent]]] = {
    "negotiation": _negotiation,
    "avalon": _avalon,
    "werewolf": _werewolf,
}
