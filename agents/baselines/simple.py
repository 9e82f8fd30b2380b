"""Uniform random play and equilibrium play."""

from collections.abc import Sequence

from agents.settings import Baseline
from agents.types import Decision, Reply, sample
from games import GameInfo, equilibrium
from games.registry import has_examples, needs_text
from games.solvers import why_no_equilibrium, without_opening


def choices(decision: Decision) -> tuple[str, ...]:
    """What an agent that writes nothing can play: the legal moves, and the game's example texts."""
    if not decision.free_text:
        return decision.legal_moves
    found = tuple(dict.fromkeys([*decision.legal_moves, *decision.view.get("examples", ())]))
    if not found:
        raise ValueError('this turn needs free text, and the game\'s view has no "examples"')
    return found


def random_refusal(game: GameInfo) -> str | None:
    """Why `game` cannot be played at random."""
    if needs_text(game.spec) and not has_examples(game.spec):
        return "the game needs free text, and offers no example texts to choose from"
    return None


class RandomAgent(Baseline):
    """Plays each legal move, and each example of a free text, with equal probability."""

    def refusal(self, game: GameInfo) -> str | None:
        return random_refusal(game)

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return [
            Reply(decision.rng.choice(moves), probabilities=dict.fromkeys(moves, 1 / len(moves)))
            for decision, moves in zip(decisions, map(choices, decisions), strict=True)
        ]


class NashAgent(Baseline):
    """Samples from an equilibrium of a solved game."""

    def refusal(self, game: GameInfo) -> str | None:
        return why_no_equilibrium(without_opening(game.spec))

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        policies = [equilibrium(without_opening(d.game)).get(d.text) for d in decisions]
        if None in policies:
            raise ValueError("none of the deals that the game was solved on had this position")
        return [sample(own or {}, d.rng) for own, d in zip(policies, decisions, strict=True)]
