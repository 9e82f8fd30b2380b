"""One match in progress: it asks for each decision, applies the reply and keeps the record."""

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

import games
from agents import Attempt, ContextOverflow, Decision, Reply, ServerFault
from agents.types import EarlierTurn, Typed
from arena.engine.judging import Verdict, forfeit_returns, judge
from arena.engine.memory import stop_if_out_of_memory
from arena.engine.requests import Request
from arena.records import Fault, Fixture, Match, Outcome, Turn, play_prefix
from games.pictures import image_in

_LONGEST_REASON = 1000


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits on retries and turns within one match."""

    retries: int = 1
    """How often a refused reply is asked for again before the seat forfeits."""
    max_turns: int = 10_000
    """A match is truncated after this many turns."""


def action_for(info: dict[str, Any], move: str | None, message: str | None) -> Any:
    """What `env.step` takes for a turn's move and message."""
    if move is None:
        return message
    is_text = info.get("free_text") and move not in info["moves"]
    action = move if is_text else info["moves"][move]
    return (action, message) if message else action


def prefix_action(info: dict[str, Any], move: str, message: str) -> Any:
    """What `env.step` takes for a move of a prefix, where `SILENCE` stands for talk alone."""
    only_talk = info.get("talk") and set(info["moves"]) <= {games.SILENCE}
    if only_talk and move == games.SILENCE and not info.get("free_text"):
        return message
    return action_for(info, move, message)


def reseed(env: Any, seed: int) -> None:
    """Have a game draw its later chance from `seed`. A user's game may not offer this."""
    if hasattr(env, "reseed"):
        env.reseed(seed)


def remove_finished_seat(env: Any) -> None:
    """Take the last step of a seat whose match is over."""
    agent = env.agent_selection
    env.step(None)
    if agent in env.agents:
        raise ValueError(f"step(None) must remove {agent}; call self._was_dead_step(action)")


def voided(match: Match, error: BaseException, offender: int | None = None) -> Match:
    """The match without a result. One that is void already keeps its first reason."""
    stop_if_out_of_memory(error, match.game if offender is None else match.seats[offender])
    if match.fault:
        return match
    fault: Fault = "error"
    if isinstance(error, ServerFault):
        fault = "server"
    elif isinstance(error, ContextOverflow):
        fault = "context"
    reason = f"{type(error).__name__}: {error}"[:_LONGEST_REASON]
    return replace(match, outcome="void", returns=(), offender=offender, fault=fault, reason=reason)


def _check_turn(text: object, info: dict[str, Any]) -> None:
    """Refuse a turn that a user's game has described wrongly."""
    moves, view = info.get("moves"), info.get("view")
    if not (isinstance(moves, dict) and all(isinstance(name, str) for name in moves)):
        raise TypeError('the game\'s info needs "moves": a dict from names to actions')
    if not isinstance(text, str) or not (view is None or isinstance(view, dict)):
        raise TypeError('the game\'s "text" must be a string, and its "view" a dict')
    if not isinstance(info.get("free_text"), str | None):
        raise TypeError('the game\'s "free_text" must be a string that says what text it takes')
    if not (moves or info.get("talk") or info.get("free_text")):
        raise ValueError("the game lists no legal move for the seat to move")


class Referee:
    """One match in progress: it steps the environment, judges replies and builds the record.

    Either `result` is set or `decision()` is waiting. An exception voids this match only, unless
    memory has run out.
    """

    def __init__(self, fixture: Fixture, limits: Limits) -> None:
        self.fixture = fixture
        self.id = fixture.id
        self.result: Match | None = None
        self._limits = limits
        self._stream: tuple[object, ...] = fixture.stream + fixture.prefix
        """What sets the agents' samples apart from those in other matches of this deal."""
        if fixture.branching:
            self._stream += fixture.branching.redraws
        self._game = games.info(fixture.game)
        self._turns: list[Turn] = []
        self._turn_rewards: list[float] = []
        self._latest_turn: dict[int, int] = {}
        """By seat, the number of the turn to which its next reward is credited."""
        self._attempts: tuple[Attempt, ...] = ()
        """The replies so far to the turn that is waiting."""
        self._earlier: list[tuple[EarlierTurn, ...]] = [()] * len(fixture.seats)
        self._returns = [0.0] * len(fixture.seats)
        self.roles = [f"player {seat + 1}" for seat in range(len(fixture.seats))]
        self._sides: list[str | None] = [None] * len(fixture.seats)
        try:
            self._begin()
        except Exception as error:
            self.void(error)

    @property
    def agent(self) -> str:
        return self.fixture.seats[self.seat]

    def request(self, position: int = 0, past: str = "") -> Request:
        """What the match waits on."""
        turn_and_attempt = len(self._turns), len(self._attempts)
        seed = self.fixture.seed
        return Request(self.agent, self.decision(), position, turn_and_attempt, past, seed)

    def decision(self) -> Decision:
        """What the seat to move is asked, each time with a generator that nothing has used."""
        fixture, info = self.fixture, self._info
        free_text = info.get("free_text") or None
        moves = info["moves"] or ({} if free_text else {games.SILENCE: 0})
        # No name enters the seed, so that renaming an agent changes none of its moves.
        turn, attempt = len(self._turns), len(self._attempts)
        stream = (fixture.seed, fixture.rotation, fixture.rollout, self.seat, turn, attempt)
        self._decision = Decision(
            match_id=self.id,
            game=fixture.game,
            seat=self.seat,
            role=self.roles[self.seat],
            rules=self._game.rules,
            text=self._text,
            legal_moves=tuple(moves),
            actions=tuple(moves.values()),
            view=info.get("view") or {},
            rng=Random(repr(stream + self._stream)),
            talk=bool(info.get("talk")),
            refused=self._attempts,
            copy_state=self._copy_state,
            free_text=free_text,
            earlier=self._earlier[self.seat],
            image=self._image,
        )
        if fixture.presenter:
            self._decision = fixture.presenter(self._decision, fixture, self._turns)
        return self._decision

    def submit(self, reply: Reply) -> None:
        """Answer the last `decision()`. A refused reply is asked for again, or forfeits."""
        decision = self._decision
        verdict, failure = self._play(judge(reply, decision))
        self._attempts += (Attempt(reply, verdict.problem),)
        may_retry = isinstance(reply, Typed) or len(self._attempts) <= self._limits.retries
        if verdict.problem and may_retry:
            return
        asked = (
            decision.text,
            decision.legal_moves,
            decision.view,
            decision.talk,
            decision.free_text,
        )
        played = EarlierTurn(*asked, self._attempts, verdict.move, verdict.message)
        self._earlier[self.seat] += (played,)
        self._record_turn(decision.legal_moves, verdict.move, verdict.message)
        if verdict.problem:
            self._forfeit(verdict.problem)
            return
        if failure:
            self.void(failure)
            return
        try:
            self._finish_step()
            if self.result is None and len(self._turns) >= self._limits.max_turns:
                self._end("truncated")
        except Exception as error:
            self.void(error)

    def void(self, error: BaseException, offender: int | None = None) -> Match:
        """End the match without a result, because of `error`."""
        if self._attempts:
            self._record_turn(tuple(self._info["moves"]), None, None)
        match = self.result or self._end("void")
        self.result = voided(match, error, offender)
        return self.result

    def _play(self, verdict: Verdict) -> tuple[Verdict, Exception | None]:
        """Give the game a reply's action. Returns the final verdict, and any failure of the game.

        Only on a free-text turn may the game refuse: elsewhere it has listed what it takes.
        """
        if verdict.problem:
            return verdict, None
        try:
            self.env.step(action_for(self._info, verdict.move, verdict.message))
        except Exception as error:
            if isinstance(error, games.IllegalMove) and self._decision.free_text:
                reason = str(error)[:_LONGEST_REASON] or "The game refused your answer."
                return Verdict(problem=reason), None
            return verdict, error
        return verdict, None

    def _forfeit(self, problem: str) -> None:
        returns = forfeit_returns(self._game, self._sides, self.seat, self._returns)
        self._pay([after - now for after, now in zip(returns, self._returns, strict=True)])
        self._returns = returns  # The sums in `_pay` may be off by a rounding error.
        self._end("forfeit", offender=self.seat, reason=problem)

    def _begin(self) -> None:
        """Deal, note each seat's role and side, and play the fixture's prefix."""
        env = self.env = games.make(self.fixture.game)
        env.reset(seed=self.fixture.seed)
        self._seats = {agent: seat for seat, agent in enumerate(env.possible_agents)}
        self._copy_state = None
        if self._game.perfect_information:  # In any other game, the state would give secrets away.
            self._copy_state = getattr(env, "copy_state", None) or partial(copy.deepcopy, env)
        for agent, info in env.infos.items():
            seat = self._seats[agent]
            self.roles[seat] = str(info.get("role") or self.roles[seat])
            self._sides[seat] = None if info.get("side") is None else str(info["side"])
        self._truncated = False
        self._advance()
        if self.fixture.prefix or self.fixture.branching:
            play_prefix(self.fixture, self._step_in_prefix, partial(reseed, env))

    def _step_in_prefix(self, move: str, message: str) -> None:
        self.env.step(prefix_action(self._info, move, message))
        self._finish_step()

    def _finish_step(self) -> None:
        """Pay the rewards of the step that the game has just taken, and move on."""
        rewards = self.env.rewards
        if any(rewards.values()):
            self._pay([float(rewards.get(agent, 0)) for agent in self._seats])
        self._advance()

    def _pay(self, rewards: list[float]) -> None:
        """Add each seat's reward to its return, and to its latest turn."""
        for seat, reward in enumerate(rewards):
            if not math.isfinite(reward):
                raise ValueError(f"the game paid a reward of {reward}")
            self._returns[seat] += reward
            if seat in self._latest_turn:
                self._turn_rewards[self._latest_turn[seat]] += reward

    def _advance(self) -> None:
        """Move on to the next seat that has to decide."""
        env = self.env
        while env.agents:
            agent = env.agent_selection
            if not (env.terminations[agent] or env.truncations[agent]):
                observation, *_, self._info = env.last()
                self.seat: int = self._seats[agent]
                self._text: str = observation["text"]
                self._image = image_in(observation)
                _check_turn(self._text, self._info)
                return
            self._truncated |= bool(env.truncations[agent])
            remove_finished_seat(env)
        self._end("truncated" if self._truncated else "finished")

    def _record_turn(self, legal: tuple[str, ...], move: str | None, message: str | None) -> None:
        self._latest_turn[self.seat] = len(self._turns)
        free_text = self._decision.free_text
        self._turns.append(
            Turn(self.seat, self._text, legal, self._attempts, move, message, free_text=free_text)
        )
        self._turn_rewards.append(0.0)
        self._attempts = ()

    def _end(
        self, outcome: Outcome, offender: int | None = None, reason: str | None = None
    ) -> Match:
        self.result = self.record(outcome, offender, reason)
        return self.result

    def record(
        self, outcome: Outcome = "truncated", offender: int | None = None, reason: str | None = None
    ) -> Match:
        """The match, as if it ended here."""
        fixture = self.fixture
        turns = [
            replace(turn, reward=reward) if reward else turn
            for turn, reward in zip(self._turns, self._turn_rewards, strict=True)
        ]
        return Match(
            fixture.game,
            fixture.deal,
            fixture.seed,
            fixture.seats,
            fixture.rotation,
            fixture.rollout,
            fixture.prefix,
            branching=fixture.branching,
            outcome=outcome,
            returns=tuple(self._returns),
            roles=tuple(self.roles),
            sides=tuple(self._sides),
            turns=tuple(turns),
            offender=offender,
            reason=reason,
        )
