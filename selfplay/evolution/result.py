"""What an evolution ends with, and how it is put in words."""

from dataclasses import dataclass
from pathlib import Path

from games.specs import split_spec
from selfplay.evolution.asking import Tally

CONTEXT_FILE = "context.txt"


@dataclass(frozen=True, slots=True)
class Evolved:
    """An evolution's result: the best context, and how it compares with the starting one."""

    context: str
    deals: int
    """How many deals were compared; 0 if the starting context was still the best."""
    start: float
    evolved: float
    """The mean returns of the starting and the evolved context, on the same fresh deals."""
    interval: tuple[float, float] | None
    """The 95% interval of `evolved - start`. None if the deals are too few."""
    skipped: int
    """Reflections and proposals that had no usable reply."""
    void: int
    """Matches that had no result."""
    reflections: Tally | None = None
    proposals: Tally | None = None
    """How many of each were asked for and were usable. None if the run did not count them all."""

    @property
    def gained(self) -> bool:
        return self.interval is not None and self.interval[0] > 0

    def verdict(self) -> str:
        if not self.deals:
            return "No gain: the starting prompt was still the best in the last generation."
        measured = (
            f"Mean return on {self.deals:,} fresh deals: {self.start:+z.3f} with the starting "
            f"prompt, {self.evolved:+z.3f} with the evolved one."
        )
        if self.interval is None:
            return f"{measured}\nNo gain is shown: that is too few deals for an interval."
        low, high = self.interval
        difference = f"{self.evolved - self.start:+z.3f} [{low:+z.3f}, {high:+z.3f}]"
        if self.gained:
            return f"{measured}\nA gain of {difference} (95%)."
        return f"{measured}\nNo gain is shown: the difference is {difference} (95%)."


def with_context(agent: str, file: Path) -> str:
    """The spec `agent` with `file` as its context, and every other option as it was given."""
    head, options = split_spec(agent)
    spec = head
    for key, value in (options | {"context": str(file)}).items():
        # A value that would be split or trimmed goes back into quotes. JSON has its own brackets.
        is_plain = '"' in value or (value == value.strip() and not set(value) & set(",()[]{}"))
        spec += f",{key}={value}" if is_plain else f',{key}="{value}"'
    return spec


def write_context(run: Path, context: str) -> None:
    if not (file := run / CONTEXT_FILE).exists():  # The user may have edited it.
        draft = file.with_suffix(".tmp")
        draft.write_text(context + "\n", encoding="utf-8")
        draft.rename(file)
