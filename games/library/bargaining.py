import re
from collections.abc import Sequence
from typing import Any

import pyspiel

from games.rules import View
from games.spiel import SpielGame, SpielState

ITEMS = ("book", "hat", "ball")


class Bargaining(SpielGame):
    """Two players divide books, hats and balls, which each values differently and in secret."""

    name = "bargaining"

    @property
    def rules(self) -> str:
        return (
            "Bargaining. Two players divide a pool of books, hats and balls. Each has private "
            "values for them, by which the whole pool is worth 10. In turn, a player either "
            "offers a split by naming what they would keep, or accepts the other's last offer. "
            "Each then scores the value of their own share. Without an agreement in 10 turns, "
            "both score 0. Your aim is the highest score for yourself."
        )

    def load(self) -> Any:
        return pyspiel.load_game("bargaining")

    def move_name(self, state: SpielState, action: int) -> str:
        kept = self._kept(state, action)
        return "accept" if kept is None else f"keep {_items(kept)}"

    def view(self, state: SpielState, seat: int | None) -> View:
        instance = state.spiel.instance()
        return {
            "seat": seat,
            "pool": instance.pool,
            "values": [
                v if seat in (owner, None) else None for owner, v in enumerate(instance.values)
            ],
            "history": [[mover, self._kept(state, action)] for mover, action in state.played],
        }

    def render(self, view: View) -> str:
        seat, pool = view["seat"], view["pool"]
        values = ", ".join(f"{i} {v}" for i, v in zip(ITEMS, view["values"][seat], strict=True))
        lines = [f"The pool: {_items(pool)}.", f"Your value for one: {values}."]
        for mover, kept in view["history"]:
            who, other = ("You", "them") if mover == seat else ("The other player", "you")
            if kept is None:
                lines.append(f"{who} accepted.")
            else:
                rest = [total - own for total, own in zip(pool, kept, strict=True)]
                lines.append(
                    f"{who} offered to keep {_items(kept)} and leave {other} {_items(rest)}."
                )
        return "\n".join([*lines, f"Turns used: {len(view['history'])} of 10."])

    def _kept(self, state: SpielState, action: int) -> list[int] | None:
        counts = re.findall(r"\d+", state.spiel.action_to_string(0, action))
        return [int(count) for count in counts] or None


def _items(counts: Sequence[int]) -> str:
    return " ".join(f"{n} {item}{'s' * (n != 1)}" for n, item in zip(counts, ITEMS, strict=True))
