"""Shaping: rewards that training adds to the game's own. Ratings never see them."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from games import InputError, Stopped, info
from selfplay.credit.estimators import StateReader, pooled
from selfplay.credit.feedback import feedback_gains, gates
from selfplay.credit.hidden_state import belief_gains, secrets, turn_views
from selfplay.credit.trajectories import Batch, Trajectory
from selfplay.parts import IN_REPLY_MODE, Needs, Part, needs_key

_IN_REASON_MODE = Needs("mode=reason", lambda recipe: recipe.mode == "reason")


class Reward(Part):
    """Adds a number to the reward of each of a trajectory's turns."""

    def prepare(self, batch: Batch, policy: StateReader) -> None:
        """Called with a step's trajectories, before `rewards` is called with each."""

    @abstractmethod
    def rewards(self, trajectory: Trajectory) -> Sequence[float]:
        """One for each of `trajectory.turns`. Its payoff and rewards are still the game's own."""


class _StepReward(Reward):
    """A reward that is worked out for all of a step's trajectories at once."""

    _paid: dict[int, list[float]] = PrivateAttr(default_factory=dict)

    @abstractmethod
    def pay(self, batch: Batch, policy: StateReader) -> Iterable[list[float]]: ...

    def prepare(self, batch: Batch, policy: StateReader) -> None:
        self._paid = dict(zip(map(id, batch), self.pay(batch, policy), strict=True))

    def rewards(self, trajectory: Trajectory) -> list[float]:
        return self._paid[id(trajectory)]


class FormatReward(Reward):
    """Pays for a written reply that is valid, and charges for one that is not."""

    format_reward: Annotated[float, IN_REPLY_MODE] = 0.0
    invalid_penalty: Annotated[float, IN_REPLY_MODE] = Field(0.0, ge=0)

    def rewards(self, trajectory: Trajectory) -> list[float]:
        by_validity = {True: self.format_reward, False: -self.invalid_penalty}
        return [by_validity[t.played] if t.reply.tokens else 0.0 for t in trajectory.turns]


class LengthPenalty(Reward):
    """Charges for a written reply of more than `free_tokens + penalty_tokens` tokens."""

    length_penalty: Annotated[float, IN_REPLY_MODE] = Field(0.0, ge=0)
    free_tokens: Annotated[int, needs_key("length_penalty")] = Field(11, ge=0)
    penalty_tokens: Annotated[int, needs_key("length_penalty")] = Field(2037, ge=1)

    def rewards(self, trajectory: Trajectory) -> list[float]:
        lengths = [len(turn.reply.tokens or ()) for turn in trajectory.turns]
        excesses = [(length - self.free_tokens) / self.penalty_tokens - 1 for length in lengths]
        return [-self.length_penalty * max(0.0, excess) for excess in excesses]


class ForfeitReturns(Reward):
    """Replaces the game's returns for a forfeit with the offender's and the others' given here."""

    forfeit_returns: tuple[float, float] | None = None

    def rewards(self, trajectory: Trajectory) -> list[float]:
        match, added = trajectory.match, [0.0] * len(trajectory.turns)
        if added and self.forfeit_returns and match and match.outcome == "forfeit":
            added[-1] = self.forfeit_returns[trajectory.seat != match.offender] - trajectory.payoff
        return added


class BeliefGain(_StepReward):
    """Pays for a turn after which the model is likelier to guess what is hidden from its seat."""

    belief_reward: float = Field(0.0, ge=0)
    belief_model: Annotated[Literal["policy", "start", "probe"], needs_key("belief_reward")] = (
        "policy"
    )

    def pay(self, batch: Batch, policy: StateReader) -> Iterable[list[float]]:
        if not self.belief_reward:
            return ([0.0] * len(played.turns) for played in batch)
        hidden = [[list(secrets(*views)) for views in own] for own in turn_views(batch)]
        if any(hidden) and not self.state.setdefault("has secrets", any(map(any, hidden))):
            raise InputError(
                f"belief_reward needs a secret to guess, such as a card or a role, and "
                f"{batch[0].game} describes none"
            )
        if self.belief_model == "probe" and any(hidden):
            from selfplay.credit.belief_probe import probed_gains

            gains = probed_gains(batch, hidden, policy, self.state)
        else:
            gains = belief_gains(batch, hidden, policy, at_start=self.belief_model == "start")
        return ([self.belief_reward * gain for gain in own] for own in gains)

    def conflict_with(self, recipe: Any) -> str | None:
        if self.belief_reward and not recipe.is_pretrained and self.belief_model != "probe":
            return "a model from random weights cannot guess in words, so set belief_model=probe"
        if self.belief_reward and all(info(game).perfect_information for game in recipe.games):
            return "belief_reward needs a secret to guess, and these games hide nothing"
        return None


class FeedbackGain(_StepReward):
    """InfoPO: pays for a turn whose feedback changes the seat's next move.

    It pays most where the returns of a group are alike, and so teach nothing.
    """

    feedback_reward: float = Field(0.0, ge=0)

    def pay(self, batch: Batch, policy: StateReader) -> Iterable[list[float]]:
        for gate, own in zip(gates(batch), feedback_gains(batch, policy), strict=True):
            self.log("feedback gain", fmean(own or [0.0]), len(own))
            yield [self.feedback_reward * gate * gain for gain in own]

    def conflict_with(self, recipe: Any) -> str | None:
        if self.feedback_reward and recipe.group_size == 1:
            return "feedback_reward goes by how a group's returns vary, so group_size must exceed 1"
        return None


class Omission(_StepReward):
    """Agent-Omit: pays for the tokens that a seat saved, if it earned what is usual or more.

    A model omits a thought by ending it at its first token.
    """

    omit_reward: Annotated[float, _IN_REASON_MODE] = Field(0.0, ge=0)

    def pay(self, batch: Batch, policy: StateReader) -> Iterable[list[float]]:
        lengths = [[len(turn.reply.tokens or ()) for turn in played.turns] for played in batch]
        longest = max((length for own in lengths for length in own), default=0)
        roles = pooled([(p.game, p.role) for p in batch], [[p.payoff] for p in batch])
        for played, own, role in zip(batch, lengths, roles, strict=True):
            share = self.omit_reward * (played.payoff >= role.mean) / max(1, longest * len(own))
            for length in own:
                self.log("omitted thoughts", float(length == 1))
            yield [share * (longest - length) for length in own]


REWARDS: tuple[type[Reward], ...] = (
    FormatReward, LengthPenalty, ForfeitReturns, BeliefGain, FeedbackGain, Omission,
)  # fmt: skip
"""Each is switched on by its own keys."""


def add_rewards(batch: Batch, parts: Sequence[Reward], policy: StateReader) -> None:
    for part in parts:
        part.prepare(batch, policy)
    for played in batch:
        added = [sum(own) for own in zip(*(_checked(part, played) for part in parts), strict=True)]
        played.rewards = [own + more for own, more in zip(played.rewards, added, strict=True)]
        played.payoff += sum(added)


def _checked(part: Reward, played: Trajectory) -> Sequence[float]:
    added = part.rewards(played)
    try:
        if len(added) == len(played.turns) and math.isfinite(sum(added)):
            return added
    except TypeError:
        pass
    raise Stopped(
        f"{type(part).__name__}.rewards must return a finite number for each of "
        f"{len(played.turns)} turns, not {added!r:.200}"
    )
