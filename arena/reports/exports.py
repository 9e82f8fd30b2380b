"""Matches for other programs. Timings are left out, so that equal play gives equal bytes."""

import csv
import json
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import chain
from typing import Any, TextIO

import games
from agents import Attempt
from arena.records import Match, Turn
from arena.safe_text import printable, spreadsheet_cell
from games import InputError
from games.library.chess import numbered

_PGN_RESULTS = {1.0: "1-0", -1.0: "0-1", 0.0: "1/2-1/2"}
_PGN_ENDINGS = {
    "finished": "normal",
    "forfeit": "rules infraction",
    "truncated": "adjudication",
    "void": "unterminated",
}
_CSV_COLUMNS = (
    "id", "game", "deal", "seed", "outcome", "seat", "agent", "role", "side", "return", "moves",
    "messages", "reason",
)  # fmt: skip


def as_data(match: Match) -> dict[str, Any]:
    """A match as JSON data. A branch also has what leads to its first turn."""
    data: dict[str, Any] = {
        "id": match.id,
        "game": match.game,
        "deal": match.deal,
        "seed": match.seed,
        "seats": match.seats,
        "roles": match.roles,
        "sides": match.sides,
        "returns": match.returns,
        "outcome": match.outcome,
        "offender": match.offender,
        "fault": match.fault,
        "reason": match.reason,
        "turns": [_turn_data(turn) for turn in match.turns],
    }
    if match.prefix or match.branching:
        data["prefix"] = match.prefix
    if match.branching:
        data["branching"] = asdict(match.branching)
    return data


def write_jsonl(matches: Iterable[Match], out: TextIO, paired: bool = True) -> None:
    """Matches that are not `paired` say so, since ratings would look for their other seatings."""
    more = {} if paired else {"paired": False}
    out.writelines(json.dumps(as_data(match) | more) + "\n" for match in matches)


def write_csv(matches: Iterable[Match], out: TextIO) -> None:
    """One line for each seat of each match."""
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for match in matches:
        shared = (match.id, match.game, match.deal, match.seed, match.outcome)
        for seat, agent in enumerate(match.seats):
            turns = [turn for turn in match.turns if turn.seat == seat]
            moves = " | ".join(turn.move for turn in turns if turn.move)
            messages = " | ".join(turn.message for turn in turns if turn.message)
            payoff = match.returns[seat] if match.returns else None
            own = (seat, agent, match.roles[seat], match.sides[seat], payoff, moves, messages)
            writer.writerow(map(spreadsheet_cell, (*shared, *own, match.reason)))


def write_pgn(matches: Iterable[Match], out: TextIO) -> None:
    """The run's chess matches."""
    chess = (match for match in matches if match.game.partition(",")[0] == "chess")
    if (first := next(chess, None)) is None:
        raise InputError("PGN is for chess, and this run has no chess match")
    for match in chain([first], chess):
        white = match.roles.index("White")
        result = _PGN_RESULTS[match.returns[white]] if match.returns else "*"
        tags = {
            "Event": "Selfplay Arena",
            "Site": "?",
            "Date": "????.??.??",
            "Round": str(match.deal + 1),
            "White": match.seats[white],
            "Black": match.seats[1 - white],
            "Result": result,
            "Termination": _PGN_ENDINGS[match.outcome],
            "MatchId": match.id,
        }
        for name, value in tags.items():
            line = " ".join(printable(value).split()).replace("\\", "\\\\").replace('"', '\\"')
            out.write(f'[{name} "{line}"]\n')
        env = games.make(match.game)
        env.reset(seed=match.seed)
        opening = env.describe()["history"]
        prefix = match.prefix if match.branching else ()
        moves = [*opening, *prefix, *(turn.move for turn in match.turns if turn.move)]
        text = textwrap.fill(f"{numbered(moves)} {result}".strip(), 79, break_on_hyphens=False)
        out.write(f"\n{text}\n\n")


FORMATS: dict[str, Callable[[Iterable[Match], TextIO], None]] = {
    "csv": write_csv,
    "pgn": write_pgn,
}


def _turn_data(turn: Turn) -> dict[str, Any]:
    *refused, last = turn.attempts
    probabilities = last.reply.probabilities
    data = {
        "seat": turn.seat,
        "prompt": turn.prompt,
        **_attempt_data(last),
        "move": turn.move,
        "message": turn.message,
        "reward": turn.reward,
        "probabilities": probabilities and {m: round(p, 6) for m, p in probabilities.items()},
        "refused": [_attempt_data(attempt) for attempt in refused],
    }
    if last.reply.picture:
        data["picture"] = last.reply.picture
    return data | ({"free_text": turn.free_text} if turn.free_text else {})


def _attempt_data(attempt: Attempt) -> dict[str, Any]:
    reply, usage = attempt.reply, attempt.reply.usage
    served = ("reasoning_tokens", "model", "fingerprint")
    return {
        "reply": reply.written,
        "reasoning": reply.reasoning,
        "problem": attempt.problem,
        "input_tokens": usage and usage.input_tokens,
        "output_tokens": usage and usage.output_tokens,
        "cost": usage and usage.cost,
        **{key: value for key in served if (value := getattr(usage, key, None)) is not None},
    }
