"""Records as the rows and JSON that the store keeps. The JSON is ASCII, so any text fits."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from agents import Attempt, Reply, Usage
from arena.records import Branching, Match, Turn, digest
from arena.store.differences import difference, restored
from arena.store.redaction import without_secrets

_POSITION_WIDTH = 5
_LONG_PROMPT = 4000
"""In characters. Compression finds the repeats among shorter ones by itself."""


class Effort(NamedTuple):
    """The turns, retries and spending of one seat in one match."""

    turns: int = 0
    retried_turns: int = 0
    tokens: int = 0
    cost: float = 0.0


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def reply_from(data: dict[str, Any]) -> Reply:
    readers: dict[str, Any] = {
        "usage": lambda usage: Usage(**usage),
        "tokens": tuple,
        "messages": tuple,
        "log_probabilities": tuple,
    }
    return Reply(**data | {key: read(data[key]) for key, read in readers.items() if key in data})


def journal_entry(reply: str, earlier: str | None) -> str:
    """A reply's JSON, as its difference from that of an `earlier` reply in its match."""
    if earlier is None:
        return reply
    return to_json({"like": digest(earlier), "pieces": difference(earlier, reply)})


def replies_from(entries: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Reply]]:
    """Each request with its reply, from one match's journal entries in order."""
    texts: dict[str, str] = {}
    for request, text in entries:
        if "pieces" in (data := json.loads(text)):
            text = restored(texts[data["like"]], data["pieces"])
        texts[digest(text)] = text
        yield request, reply_from(json.loads(text))


def turns_from(stored: Sequence[dict[str, Any]]) -> tuple[Turn, ...]:
    bases = {data["like"] for data in stored if "pieces" in data}
    texts: dict[int, str] = {}
    turns = []
    for number, data in enumerate(stored):
        if "pieces" in data:
            texts[number] = restored(texts.pop(data["like"]), data["pieces"])
            data = json.loads(texts[number])
        elif number in bases:
            texts[number] = to_json(data)
        turns.append(_turn_from(data))
    return tuple(turns)


def _turn_from(data: dict[str, Any]) -> Turn:
    attempts = tuple(Attempt(reply_from(a["reply"]), a.get("problem")) for a in data["attempts"])
    return Turn(**{**data, "legal_moves": tuple(data["legal_moves"]), "attempts": attempts})


def branching_from(data: dict[str, Any] | None) -> Branching | None:
    if data is None:
        return None
    redraws = tuple((int(length), int(rollout)) for length, rollout in data["redraws"])
    messages = tuple(map(str, data["messages"]))
    return Branching(messages, redraws, data.get("parent"), data.get("turn"))


def stored_result(match: Match) -> tuple[Any, ...]:
    """The columns of `matches` from `outcome` on, and then the compressed transcript."""
    if match.turns or match.prefix or match.branching:
        return _encoded(match)
    ending = match.outcome, match.returns, match.roles, match.sides
    return _bare_result(*ending, match.offender, match.fault, match.reason)


@lru_cache(maxsize=1024)
def _bare_result(*ending: Any) -> tuple[Any, ...]:
    """An imported table has a million matches without turns, and few ways to end."""
    keys = ("outcome", "returns", "roles", "sides", "offender", "fault", "reason")
    return _encoded(Match("", 0, 0, ending[2], turns=(), **dict(zip(keys, ending, strict=True))))


def _encoded(match: Match) -> tuple[Any, ...]:
    by_seat = map(to_json, (match.returns, match.roles, match.sides, efforts(match)))
    packed = zlib.compress(transcript(match).encode(), 3)
    return match.outcome, match.fault, match.offender, *by_seat, line_of_play(match), packed


def transcript(match: Match) -> str:
    """The JSON of all that a match's row leaves out."""
    reason = without_secrets(match.reason) if match.fault else match.reason  # An error's text.
    data: dict[str, Any] = {"prefix": match.prefix, "reason": reason, "turns": _packed(match.turns)}
    if match.branching:
        data["branching"] = match.branching
    return to_json(data)


def lineup(table: Sequence[str], positions: Mapping[str, int]) -> str:
    """A table as its agents' positions in the run, written to sort in schedule order."""
    return " ".join([f"{positions[name]:0{_POSITION_WIDTH}}" for name in table])


def table_from(text: str, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names[int(position)] for position in text.split())


def efforts(match: Match) -> list[Effort]:
    totals: list[list[Any]] = [[0, 0, 0, 0.0] for _ in match.seats]
    for turn in match.turns:
        total = totals[turn.seat]
        total[0] += 1
        total[1] += turn.attempts[0].problem is not None
        for attempt in turn.attempts:
            if usage := attempt.reply.usage:
                total[2] += usage.input_tokens + usage.output_tokens
                total[3] += usage.cost or 0.0
    return [Effort(*total) for total in totals]


def line_of_play(match: Match) -> str:
    """A key that two matches share if every seat saw and did the same in both."""
    return digest([(turn.observation, turn.move, turn.message) for turn in match.turns])


def _packed(turns: Sequence[Turn]) -> list[object]:
    """The turns, those with long prompts as their difference from the seat's last such turn."""
    packed: list[object] = list(turns)
    latest: dict[int, tuple[int, str]] = {}
    for number, turn in enumerate(turns):
        reply = turn.reply
        if len(reply.prompt or str(reply.messages or turn.observation)) < _LONG_PROMPT:
            continue
        # Read back and written again, so that it is the very text that a reader will have.
        text = to_json(json.loads(to_json(turn)))
        if turn.seat in latest:
            base, earlier = latest[turn.seat]
            packed[number] = {"like": base, "pieces": difference(earlier, text)}
        latest[turn.seat] = number, text
    return packed


def _plain(value: Any) -> Any:
    if names := getattr(value, "__dataclass_fields__", None):
        pairs = ((name, getattr(value, name)) for name in names)
        return {name: item for name, item in pairs if item is not None and item is not False}
    # A user's probabilities may be any mapping, of numpy or torch numbers.
    return dict(value) if isinstance(value, Mapping) else value.item()
