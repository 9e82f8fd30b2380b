"""Decides what a reply plays, or says what is wrong with it; and what a forfeit pays."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agents import Decision, Reply, Usage
from agents.replies.free_text import read_text
from agents.replies.parsing import read_move
from agents.replies.thinking import opened_thinking, split_speech, without_thinking
from agents.usage import checked_usage
from games import GameInfo
from games.rules import text_problem

CUT_OFF = "Your reply was cut off at the length limit. Be briefer."
_ONLY_REASONING = (
    "Your reply had reasoning but no content. If the answer was in it, the server's reasoning "
    "parser does not fit the model."
)


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a reply plays and says, or else the problem with it in words for the agent."""

    move: str | None = None
    message: str | None = None
    problem: str | None = None


def as_replies(answers: Any, decisions: Sequence[Decision]) -> list[Reply]:
    """Check what `act` returned. A plain string is a move's name, or else a reply's text."""
    listed = list(answers) if isinstance(answers, Iterable) and not isinstance(answers, str) else []
    if len(listed) != len(decisions):
        raise TypeError(f"act must return a list of {len(decisions)}, one reply for each decision")
    return [_as_reply(*pair) for pair in zip(listed, decisions, strict=True)]


def _as_reply(answer: object, decision: Decision) -> Reply:
    if isinstance(answer, Reply):
        for name in ("move", "message", "text", "reasoning", "prompt", "provider_fields"):
            if not isinstance(value := getattr(answer, name), str | None):
                raise TypeError(f"a Reply's {name} must be a string, not {type(value).__name__}")
        policy = {} if answer.probabilities is None else answer.probabilities
        if not isinstance(policy, Mapping) or not math.isfinite(sum(policy.values())):
            raise TypeError("a Reply's probabilities must be a dict from moves to numbers")
        if not all(isinstance(message, dict) for message in answer.messages or ()):
            raise TypeError("a Reply's messages must be dicts, each with a role and a content")
        if not isinstance(answer.usage, Usage | None):
            raise TypeError("a Reply's usage must be an agents.Usage")
        if answer.usage is None:
            return answer
        prompt = answer.prompt or decision.rules + decision.text
        written = answer.written + (answer.reasoning or "")
        return replace(answer, usage=checked_usage(answer.usage, prompt, written))
    if not isinstance(answer, str):
        raise TypeError(f"a reply must be a Reply or a string, not {type(answer).__name__}")
    return Reply(move=str(answer)) if answer in decision.legal_moves else Reply(text=answer)


def judge(reply: Reply, decision: Decision) -> Verdict:
    if reply.cut_off:
        return Verdict(problem=CUT_OFF)
    if not decision.talk and reply.move in decision.legal_moves:  # Nearly every turn of training.
        return Verdict(reply.move)
    text = without_thinking(reply.text or "", reply.prompt)
    if reply.move is None and reply.message is None and not text.strip():
        if reply.reasoning and not (reply.text or "").strip():
            return Verdict(problem=_ONLY_REASONING)
        if opened_thinking(reply.prompt):
            return Verdict(problem="Your reply was all thinking. Close it, and then answer.")
    message = None
    if decision.talk:
        said = split_speech(text)[0] if reply.message is None else reply.message
        if said is None and reply.move is None:
            return Verdict(problem="Your reply had no message between <say> and </say>.")
        message = without_thinking(said or "").strip()
    if not decision.needs_move:
        return Verdict(None, message)
    if decision.free_text and (written := _free_text(reply, text, decision)) is not None:
        problem = text_problem(written)
        return Verdict(problem=problem) if problem else Verdict(written, message)
    move = answer = reply.move
    if move not in decision.legal_moves:
        reading = read_move(text if move is None else move, decision.legal_moves)
        move, answer = reading.move, reading.answer or answer
    if move is not None:
        return Verdict(move, message)
    if decision.free_text:
        return Verdict(problem="No single answer could be read from your reply.")
    if answer:
        return Verdict(problem=f"{answer[:80]!r} is not exactly one of the legal moves.")
    return Verdict(problem="No single legal move could be read from your reply.")


def _free_text(reply: Reply, visible: str, decision: Decision) -> str | None:
    """The text that a reply plays; None if it gives none, or spells one of the named moves."""
    if reply.move in decision.legal_moves:
        return None
    text = read_text(visible) if reply.move is None else split_speech(reply.move)[1].strip()
    if text and read_move(f"<answer>{text}</answer>", decision.legal_moves).move:
        return None
    return text


def forfeit_returns(
    game: GameInfo, sides: Sequence[str | None], offender: int, so_far: Sequence[float]
) -> list[float]:
    """The returns after a forfeit. The offender's side gets the worst that the game can pay."""
    low, high = game.return_range
    loses = [
        seat == offender or game.kind == "cooperative" or bool(side and side == sides[offender])
        for seat, side in enumerate(sides)
    ]
    if game.kind == "mixed-motive" or all(loses):
        others = so_far
    elif game.kind == "hidden-role":
        others = [high] * len(sides)
    else:
        # The winners share what the losers pay, so that the sum stays zero.
        losers = sum(loses)
        others = [-low * losers / (len(sides) - losers)] * len(sides)
    return [low if lost else other for lost, other in zip(loses, others, strict=True)]
