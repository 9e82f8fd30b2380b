"""What the parts of a training step share: checked options, a state, and being chosen by name."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, PositiveFloat, PrivateAttr

from games import InputError, Stopped
from games.errors import unknown
from games.specs import Options, load_object

Metrics = dict[str, float]
StepProgress = Callable[[int, int, Metrics], None]
"""Called with the step just done, the number of steps and that step's metrics."""


class Totals(dict[str, tuple[float, float]]):
    """Metrics on their way: for each a sum, and what to divide it by."""

    @classmethod
    def of(cls, several: Iterable["Totals"]) -> "Totals":
        added = cls()
        for totals in several:
            for name, (total, size) in totals.items():
                added.add(name, total, size)
        return added

    def add(self, name: str, total: float, size: float) -> None:
        total_before, size_before = self.get(name, (0.0, 0.0))
        self[name] = total_before + total, size_before + size

    def taken(self) -> "Totals":
        """A copy. This one begins anew."""
        copy = Totals(self)
        self.clear()
        return copy

    def means(self) -> Metrics:
        return {name: total / size for name, (total, size) in self.items() if size}


class Part(Options):
    """A sampler, reward, estimator or term. Its fields are its keys in a recipe."""

    _state: dict[str, Any] = PrivateAttr(default_factory=dict)
    _logged: Totals = PrivateAttr(default_factory=Totals)

    @property
    def state(self) -> dict[str, Any]:
        """Plain data or tensors, which the part may change and a checkpoint keeps."""
        return self._state

    @property
    def logged(self) -> Totals:
        return self._logged

    def log(self, name: str, value: Any, weight: float = 1.0) -> None:
        """Add a number to the step's metric `name`, which is the weighted mean of all that were."""
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(number, int | float) or not math.isfinite(number):
            raise Stopped(f"{type(self).__name__} logs {name} = {value!r:.80}, no finite number")
        self.logged.add(name, weight * number, weight)

    def conflict_with(self, recipe: Any) -> str | None:
        """Why it cannot work with the recipe's other keys; None if it can."""
        return None

    def state_dict(self) -> dict[str, Any]:
        return self._state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._state = state


PartT = TypeVar("PartT", bound=Part)


def find_part(kind: type, name: str, table: Mapping[str, type[PartT]]) -> type[PartT]:
    """The class that `name` has in `table`, or the user's own for `py:FILE:NAME`."""
    if not name.startswith("py:"):
        if name not in table:
            raise unknown(kind.__name__.lower(), name, table)
        return table[name]
    found: Any = load_object(name.removeprefix("py:"))
    if kind not in getattr(found, "__mro__", ()):
        raise InputError(f"{name} must be a subclass of selfplay.{kind.__name__}")
    if missing := sorted(found.__abstractmethods__):
        raise InputError(f"{name} must define {', '.join(missing)}")
    return found


@dataclass(frozen=True)
class Needs:
    """Annotates a key that has no effect unless the whole recipe meets a condition."""

    condition: str
    """In words, for the error."""
    is_met: Callable[[Any], object]


IN_REPLY_MODE = Needs("mode=reply or mode=reason", lambda recipe: recipe.mode != "choose")
IN_CHOOSE_MODE = Needs("mode=choose or mode=reason", lambda recipe: recipe.mode != "reply")
IN_PLAY = Needs("matches that it plays, and not offline", lambda recipe: not recipe.offline)
WITH_ADVANTAGES = Needs(
    "an objective that learns from advantages, such as reinforce",
    lambda recipe: any(term.uses_advantages for term in recipe.term_classes()),
)


def needs_key(key: str) -> Needs:
    return Needs(key, lambda recipe: getattr(recipe, key))


class RunOptions(Options):
    """The keys that most of training needs: the seed, and the steps."""

    seed: int = 0
    steps: int = Field(50, ge=1)
    checkpoint_every: int = Field(10, ge=1)

    def is_checkpoint(self, step: int) -> bool:
        return step % self.checkpoint_every == 0 or step == self.steps

    def progress(self, step: int) -> float:
        """0 at the first step and 1 at the last."""
        return (step - 1) / max(1, self.steps - 1)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_weights(value: Any) -> Any:
    listed = _as_list(value)
    return {str(name): 1 for name in listed} if isinstance(listed, list | tuple) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
"""A name, or a list of names."""
Mix = Annotated[dict[str, PositiveFloat], BeforeValidator(_as_weights), Field(min_length=1)]
"""A name, a list of names, or a table of their weights."""
