"""What each agent's losses came from. docs/viewer.md defines the causes and each key."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arena.analysis import stories
from arena.analysis.playback import play_back, trusted_rules
from arena.analysis.prices import Price, Pricer, pricer_for
from arena.analysis.trust import trusted_specs
from arena.records import Match
from arena.store import Run, open_run
from arena.store.reader import Summary
from arena.store.selection import Selection
from games import GameInfo, InputError
from games.errors import unknown

CAUSES = ("bad_moves", "luck", "forfeits", "cut_off", "unexplained")
SEARCH_MOVES = 300
_LISTED_BLUNDERS = 5
_TOLD_LOSSES = 200
"""Of so many of an agent's losses the deciding event is looked up, which takes a playback."""


@dataclass(frozen=True, slots=True)
class _PricedMove:
    """One move of a match, with what it cost."""

    turn: int
    situation: str
    move: str
    price: Price


@dataclass(slots=True)
class _AgentLosses:
    """One agent's matches and losses in one game. Each seat that it takes counts as a match."""

    played: int = 0
    matches: int = 0
    turns: int = 0
    priced: int = 0
    cost: float = 0.0
    losses: Counter[str] = field(default_factory=Counter)
    lost_return: dict[str, float] = field(default_factory=lambda: dict.fromkeys(CAUSES, 0.0))
    examples: dict[str, str] = field(default_factory=dict)
    example_turns: dict[str, int] = field(default_factory=dict)
    blunders: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    told: int = 0
    decided_by: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add_moves(self, match_id: str, moves: Iterable[_PricedMove]) -> None:
        for made in moves:
            self.priced += 1
            self.cost += made.price.cost
            if made.price.blunder:
                key = (made.situation, made.move)
                if key not in self.blunders:
                    self.blunders[key] = {
                        "situation": made.situation,
                        "move": made.move,
                        "better": made.price.best,
                        "cost": made.price.cost,
                        "times": 0,
                        "match": match_id,
                        "turn": made.turn,
                    }
                self.blunders[key]["times"] += 1

    def add_loss(self, match_id: str, shares: dict[str, float], turn: int) -> None:
        """`turn` is the one at which to look for this loss."""
        main_cause = max(shares, key=shares.__getitem__)
        self.losses[main_cause] += 1
        self.examples.setdefault(main_cause, match_id)
        self.example_turns.setdefault(main_cause, turn)
        for cause, share in shares.items():
            self.lost_return[cause] += share

    def add_decision(self, match_id: str, what: str, turn: int) -> None:
        first = {"what": what, "times": 0, "match": match_id, "turn": turn}
        self.decided_by.setdefault(what, first)["times"] += 1

    def row(self) -> dict[str, Any]:
        blunders = sorted(self.blunders.values(), key=lambda b: -b["times"] * b["cost"])
        return {
            "played": self.played,
            "matches": self.matches,
            "losses": {cause: self.losses[cause] for cause in CAUSES},
            "lost_return": self.lost_return,
            "examples": self.examples,
            "example_turns": self.example_turns,
            "decided_by": sorted(self.decided_by.values(), key=lambda each: -each["times"]),
            "priced_moves": self.priced,
            "blunders": sum(blunder["times"] for blunder in blunders),
            "cost_per_match": self.cost / self.matches if self.priced else None,
            "worst": blunders[:_LISTED_BLUNDERS],
        }


def analyse(
    run: str | Path, *, search_moves: int = SEARCH_MOVES, trust: Iterable[str] = ()
) -> dict[str, Any]:
    """Divide each agent's losses by cause: what `arena analyse --json` prints.

    Search is slow, so where prices are estimates it takes each agent's matches in order until
    they hold `search_moves` of its moves. The code of a `py:` game runs only if `trust` names it.
    """
    if search_moves < 1:
        raise InputError("search_moves must be at least 1")
    with open_run(run) as opened:
        games, named = opened.games(), trusted_specs(trust)
        for spec in sorted(named - games.keys()):
            raise InputError(f"trust: {unknown('game of this run', spec, games)}")
        return {
            "games": {
                spec: analyse_game(opened, game, search_moves, spec in named)
                for spec, game in games.items()
            }
        }


def analyse_game(
    run: Run, game: GameInfo, search_moves: int = SEARCH_MOVES, named: bool = False
) -> dict[str, Any]:
    """One game's part of `analyse`."""
    pricer = pricer_for(game.spec, named)
    limit = search_moves if pricer and not pricer.exact else float("inf")
    priced_moves = _cached_pricing(run, pricer, named)
    by_agent: dict[str, _AgentLosses] = defaultdict(_AgentLosses)
    rules = trusted_rules(game.spec)
    name = rules.name if rules else None
    void = []
    for match in run.select(Selection(game=game.spec)):
        if not match.returns:
            void.append(match)
            continue
        for seat, agent in enumerate(match.seats):
            agent_losses = by_agent[agent]
            agent_losses.played += 1
            if agent_losses.turns >= limit:
                continue
            agent_losses.matches += 1
            agent_losses.turns += match.efforts[seat].turns
            moves = priced_moves(match, seat)
            agent_losses.add_moves(match.id, moves or ())
            if shares := _loss_by_cause(run, game, name, match, seat, pricer, moves):
                turn = _turn_of_loss(match, moves or (), pricer)
                if name in stories.TELLERS and match.outcome == "finished":
                    turn = _tell_loss(run, match.id, seat, agent_losses) or turn
                agent_losses.add_loss(match.id, shares, turn)
    agents = [agent for agent in run.agents() if agent in by_agent]
    return {
        "method": pricer and pricer.method,
        "estimate": bool(pricer and not pricer.exact),
        "void": len(void),
        "agents": [{"agent": agent, **by_agent[agent].row()} for agent in agents],
        "notes": [*_notes(game, name, pricer, list(by_agent.values())), *_void_notes(void)],
    }


def _turn_of_loss(match: Summary, moves: Sequence[_PricedMove], pricer: Pricer | None) -> int:
    """The forfeit; or the costliest move while there was hope; or the first that is known lost."""
    if match.outcome == "forfeit":
        return sum(effort.turns for effort in match.efforts)
    if pricer is None:
        return 1
    costly = [made for made in moves if made.price.cost]
    in_time = [made for made in costly if made.price.values[made.price.best] > pricer.hopeless]
    if costly:
        return max(in_time or costly, key=lambda made: made.price.cost).turn
    lost = (m.turn for m in moves if m.price.values[m.move] <= pricer.return_range[0])
    return 1 if pricer.exact else next(lost, 1)


def _tell_loss(run: Run, match_id: str, seat: int, losses: _AgentLosses) -> int | None:
    """Count the event that decided a seat's loss, and return its turn."""
    losses.told += 1
    playback = play_back(run.match(match_id)) if losses.told <= _TOLD_LOSSES else None
    for event in stories.tell(playback) if playback else ():
        if playback and seat in event.loses:
            turn = stories.turn_of(event, playback.match, seat)
            losses.add_decision(match_id, event.loses[seat], turn)
            return turn
    return None


def _cached_pricing(
    run: Run, pricer: Pricer | None, named: bool
) -> Callable[[Summary, int], list[_PricedMove] | None]:
    """A function that gives a seat's priced moves, or None. Equal matches are priced once."""
    known: dict[tuple[str, int], list[_PricedMove] | None] = {}

    def priced_moves(summary: Summary, seat: int) -> list[_PricedMove] | None:
        if pricer is None:
            return None
        key = (summary.line, seat)
        if key not in known:
            known[key] = _price_moves(run.match(summary.id), seat, pricer, named)
        return known[key]

    return priced_moves


def _price_moves(match: Match, seat: int, pricer: Pricer, named: bool) -> list[_PricedMove] | None:
    """A seat's moves that have a price, or None if the match cannot be played back."""
    playback = play_back(match, named)
    if playback is None:
        return None
    moves = []
    for position, turn in enumerate(match.turns):
        price = pricer.price(playback, position) if turn.seat == seat else None
        if price:
            moves.append(_PricedMove(position + 1, turn.observation, turn.move or "", price))
    return moves


def _loss_by_cause(
    run: Run,
    game: GameInfo,
    name: str | None,
    match: Summary,
    seat: int,
    pricer: Pricer | None,
    moves: list[_PricedMove] | None,
) -> dict[str, float]:
    """The return that the seat lost, by cause; empty if it did not lose."""
    lost = max(0.0, -match.returns[seat])
    if not (match.offender == seat or (lost and game.competitive)):
        return {}
    if match.offender is not None:
        if match.seats[match.offender] != match.seats[seat]:  # Another agent on its side forfeited.
            return {"luck": lost}
        cut_off = run.match(match.id).turns[-1].reply.cut_off
        return {"cut_off" if cut_off else "forfeits": lost}
    if name == "negotiation":
        return {"bad_moves": lost}
    if pricer is None or moves is None:
        return {"unexplained": lost}
    own_doing = min(lost, sum(made.price.cost for made in moves))
    return {
        "bad_moves": own_doing,
        "luck" if pricer.exact else "unexplained": lost - own_doing,
    }


def _notes(
    game: GameInfo, name: str | None, pricer: Pricer | None, losses: list[_AgentLosses]
) -> list[str]:
    notes = []
    if pricer:
        notes.append(f"Moves are {pricer.method}. A blunder costs {pricer.blunder:g} or more.")
        if not pricer.exact:
            notes.append("A win in one that is missed or not blocked is a blunder at any cost.")
    elif name == "negotiation":
        notes.append("Never trading draws, so a trade that loses the match counts as a bad move.")
    else:
        notes.append(
            "No solver or search prices this game, so bad moves and luck stay unexplained."
        )
    if not pricer and game.perfect_information and game.spec.startswith("py:"):
        notes.append("Name this game with --trust to run its code and price its moves by search.")
    if not game.competitive:
        notes.append("This game has no loser, so only an agent's own forfeits count as losses.")
    if any(agent.matches < agent.played for agent in losses):
        notes.append("Search is slow, so only each agent's first matches are analysed.")
    if any(agent.told > _TOLD_LOSSES for agent in losses):
        notes.append(f"What decided a loss is counted for each agent's first {_TOLD_LOSSES}.")
    return notes


def _void_notes(void: list[Summary]) -> list[str]:
    if not void:
        return []
    failed = Counter("the game" if m.offender is None else m.seats[m.offender] for m in void)
    blame = ", ".join(f"{who} failed in {times:,}" for who, times in failed.most_common())
    return [f"Void matches have no result, and are left out: {len(void):,}, where {blame}."]
