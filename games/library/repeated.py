"""Symmetric matrix games, repeated."""

from abc import abstractmethod
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import pyspiel
from pydantic import Field

from games.rules import Kind, View
from games.spiel import GameWithOpening, SpielState

_WINDOW = 20


class RepeatedGame(GameWithOpening):
    """A symmetric matrix game that two players play for several rounds."""

    title: ClassVar[str]
    choices: ClassVar[tuple[str, ...]]
    payoffs: ClassVar[tuple[tuple[int, ...], ...]]
    """What a player gets, by their own choice and then by the other's."""

    show_rounds: bool = True
    """If not, a seat is shown only the last round, so that it cannot tell when the end is near."""

    @property
    @abstractmethod
    def length(self) -> int: ...

    @cached_property
    def kind(self) -> Kind:
        pairs = product(range(len(self.choices)), repeat=2)
        opposed = all(self.payoffs[a][b] == -self.payoffs[b][a] for a, b in pairs)
        return "zero-sum" if opposed else "mixed-motive"

    @property
    def rules(self) -> str:
        rounds = self.length if self.show_rounds else "an unknown number of"
        return (
            f"{self.title}, for {rounds} rounds. In each round both players choose at the "
            f"same time. {self.scoring} Your aim is the highest total for yourself."
        )

    @property
    def scoring(self) -> str:
        (both, lone), (tempted, neither) = self.payoffs
        kind, wary = self.choices
        return (
            f"If both choose {kind}, each gets {both}. If both choose {wary}, each gets {neither}. "
            f"If they differ, {wary} gets {tempted} and {kind} gets {lone}."
        )

    def load(self) -> Any:
        mirrored = list(zip(*self.payoffs, strict=True))
        stage = pyspiel.create_matrix_game(
            self.name, self.title, self.choices, self.choices, self.payoffs, mirrored
        )
        return pyspiel.create_repeated_game(stage, {"num_repetitions": self.length})

    def move_name(self, state: SpielState, action: int) -> str:
        return self.choices[action]

    def apply(self, state: SpielState, action: int, message: str) -> None:
        super().apply(state, action, message)
        if not state.pending:
            earned = zip(self.returns(state), state.spiel.rewards(), strict=True)
            state.notes = [total + reward for total, reward in earned]

    def returns(self, state: SpielState) -> list[float]:
        """The totals that `apply` keeps. OpenSpiel would add up all rounds again at each call."""
        return state.notes.copy() or [0.0, 0.0]

    def role(self, state: SpielState, seat: int) -> str:
        return "player"

    def view(self, state: SpielState, seat: int | None) -> View:
        latest = state.played if seat is None else state.played[-2 * _WINDOW :]
        names = [self.choices[action] for _, action in latest]
        return {
            "seat": seat,
            "rounds_played": len(state.played) // 2,
            "rounds": self.length if self.show_rounds or seat is None else None,
            "history": [names[0::2], names[1::2]],
            "scores": self.returns(state),
        }

    def render(self, view: View) -> str:
        seat, played, scores = view["seat"], view["rounds_played"], view["scores"]
        if not self.show_rounds:
            own, other = view["history"][seat], view["history"][1 - seat]
            return (
                f"Last round:\nYou: {own[-1]}\nOther player: {other[-1]}" if own else "First round."
            )
        lines = [f"Rounds played: {played} of {view['rounds']}."]
        if own := view["history"][seat]:
            lines += [
                f"The last {len(own)}, oldest first:",
                f"You: {' '.join(own)}",
                f"Other player: {' '.join(view['history'][1 - seat])}",
                f"Your total: {scores[seat]:zg}. The other player's: {scores[1 - seat]:zg}.",
            ]
        return "\n".join(lines)


class RockPaperScissors(RepeatedGame):
    """Rock-paper-scissors over several throws."""

    name = "rock_paper_scissors"
    title = "Rock-paper-scissors"
    choices = ("rock", "paper", "scissors")
    payoffs = ((0, -1, 1), (1, 0, -1), (-1, 1, 0))

    throws: int = Field(10, ge=1, le=1000)

    @property
    def length(self) -> int:
        return self.throws

    @property
    def scoring(self) -> str:
        return (
            "Rock beats scissors, scissors beat paper, and paper beats rock. The winner of a "
            "round gets 1 and the loser -1."
        )


class Dilemma(RepeatedGame):
    """A repeated game in which each player chooses whether to cooperate."""

    rounds: int = Field(10, ge=1, le=1000)

    @property
    def length(self) -> int:
        return self.rounds


class PrisonersDilemma(Dilemma):
    """The repeated prisoner's dilemma, in which defecting pays more in any one round."""

    name = "prisoners_dilemma"
    title = "The prisoner's dilemma"
    choices = ("cooperate", "defect")
    payoffs = ((3, 0), (5, 1))


class StagHunt(Dilemma):
    """The repeated stag hunt, in which cooperating pays only if both do."""

    name = "stag_hunt"
    title = "The stag hunt"
    choices = ("stag", "hare")
    payoffs = ((4, 0), (3, 2))
