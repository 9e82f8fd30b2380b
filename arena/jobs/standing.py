"""How far a job has come, and what to tell the user when it stops short."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Standing:
    """How far a run has come. It counts earlier calls on the same run too."""

    planned: int
    outcomes: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    tokens: int = 0
    first_void: str | None = None
    """Why the first void match of this call is void."""
    rankings: dict[str, list[str]] = field(default_factory=dict)
    """For an adaptive schedule, each game's agents with the best first."""
    open_pairs: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For an adaptive schedule, the neighbours that are not settled."""

    @property
    def complete(self) -> bool:
        return self.outcomes.total() - self.outcomes["void"] == self.planned

    def shortfall(self) -> str:
        """What is missing, and how to get it."""
        parts = []
        if unplayed := self.planned - self.outcomes.total():
            parts.append(self.budget_spent(f"{unplayed:,} matches"))
        if void := self.outcomes["void"]:
            example = f", the first through {self.first_void}" if self.first_void else ""
            parts.append(
                f"{void:,} matches are void{example}. Running again replays those that a server "
                "failed; add --retry-void for the others."
            )
        return " ".join(parts)

    def budget_spent(self, left: str) -> str:
        """The message for a budget that ran out with `left` still to do."""
        return (
            f"the budget is spent ({self.tokens:,} tokens, cost {self.cost:.4f}) with {left} "
            "to go. Run again with a higher limit to continue."
        )


Progress = Callable[[Standing], None]
