"""`scripted`: each game's rule-based bot. A bot decides from its seat's view alone."""

from collections.abc import Callable, Sequence

from agents.baselines.scripted import avalon, diplomacy, hanabi, simple
from agents.settings import Baseline
from agents.types import Decision, Reply
from games import GameInfo

BOTS: dict[str, Callable[[Decision], Reply | str]] = {
    "avalon": avalon.play,
    "diplomacy": diplomacy.play,
    "hanabi": hanabi.play,
    "mini_hanabi": hanabi.play,
    "simple_hanabi": hanabi.play,
    "negotiation": simple.negotiate,
    "prisoners_dilemma": simple.tit_for_tat,
    "stag_hunt": simple.tit_for_tat,
    "werewolf": simple.werewolf,
}


class ScriptedAgent(Baseline):
    """Plays each game with the rule-based bot that was written for it."""

    def refusal(self, game: GameInfo) -> str | None:
        return None if game.name in BOTS else f"there are scripted bots for {', '.join(BOTS)}"

    def act(self, decisions: Sequence[Decision]) -> list[Reply | str]:
        return [
            d.legal_moves[0] if _is_aside(d) else BOTS[d.game.partition(",")[0]](d)
            for d in decisions
        ]

    @property
    def deterministic(self) -> bool:
        return True  # In the games without chance, no bot draws any.


def _is_aside(decision: Decision) -> bool:
    """Whether the turn is one that an option adds to the game: planning talk, or a goal."""
    return "planning_round" in decision.view or decision.view.get("goal_stage", "move") != "move"
