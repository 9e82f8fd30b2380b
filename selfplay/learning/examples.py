"""Recorded turns as examples: what the policy would have been asked, and would have replied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from agents import Attempt, Decision, Reply
from agents.local.choosing import ChoosingAgent
from agents.local.replying import ReplyingAgent
from agents.types import EarlierTurn
from arena.engine.referee import Limits, Referee
from arena.records import Match, Turn
from games import SILENCE
from selfplay.learning.policy import Policy
from selfplay.losses.segments import Segment, segments_for


@dataclass(frozen=True, slots=True)
class Example:
    """A turn that some agent played, and the decision that it answered."""

    decision: Decision
    turn: Turn
    seed: int
    """That of its deal."""


def examples_in(match: Match, rules: str, with_views: bool = False) -> Iterator[Example]:
    """Each turn of a match. A record holds no views, so `with_views` plays the match again."""
    referee = Referee(match, Limits(max_turns=len(match.turns) + 1)) if with_views else None
    earlier: dict[int, tuple[EarlierTurn, ...]] = {}
    unused = Random(0)
    for turn in match.turns:
        view = referee.decision().view if referee and not referee.result else {}
        talk, past = turn.message is not None, earlier.get(turn.seat, ())
        decision = Decision(
            match_id="", game=match.game, seat=turn.seat, role=match.roles[turn.seat], rules=rules,
            text=turn.observation, legal_moves=turn.legal_moves, actions=(), view=view, rng=unused,
            talk=talk, free_text=turn.free_text, earlier=past,
        )  # fmt: skip
        yield Example(decision, turn, match.seed)
        asked = turn.observation, turn.legal_moves, view, talk, turn.free_text
        earlier[turn.seat] = (*past, EarlierTurn(*asked, turn.attempts, turn.move, turn.message))
        if referee and not referee.result:
            referee.submit(Reply(turn.move or SILENCE, turn.message))


def as_segments(policy: Policy, example: Example, reply: Reply | None = None) -> list[Segment]:
    """The example as if the policy had played it, with an advantage of 1.

    The policy's own `reply` to the decision takes the place of the recorded one.
    """
    turn = replace(example.turn, attempts=(Attempt(reply or as_own_reply(policy, example)),))
    segments = segments_for(turn, policy.adapter_for(example.decision.role))
    for segment in segments:
        segment.add(turn, [1.0], scale=1.0)
    return segments


def prompt_text(policy: Policy, decision: Decision) -> str:
    """What the policy would be sent."""
    agent = policy.member(decision.role)
    if isinstance(agent, ChoosingAgent):
        return agent.prompt_text(decision)
    return agent.prompt_for(decision).text


def as_own_reply(policy: Policy, example: Example) -> Reply:
    """The recorded reply, with the policy's prompt and in the policy's tokens."""
    turn, template = example.turn, policy.model.template
    decision = policy.settings.with_experience(example.decision, example.seed)
    agent, prompt = policy.member(decision.role), prompt_text(policy, decision)
    if isinstance(agent, ChoosingAgent):
        return Reply(prompt=prompt)
    system = policy.settings.system
    if isinstance(agent, ReplyingAgent):
        move = None if turn.move == SILENCE else turn.move
        # Without empty notes, imitation would teach the model never to write any.
        bare = agent.prompter.written(move, turn.message, notes="")
        return Reply(prompt=prompt, tokens=template.reply_tokens(turn.reply.text or bare, system))
    thought = (turn.message if decision.talk else turn.reply.text) or ""
    # It also chooses, with probabilities that nobody knows yet.
    return Reply(prompt=prompt, tokens=template.move_tokens(thought), probabilities={})
