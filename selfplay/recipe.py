"""A recipe: every key of a training run in one flat namespace, and the parts that they make.

No key is declared here except those that choose parts. Each other one belongs to a part, or to a
class of options, and that is all that the code which uses it is given.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import create_model, model_validator
from pydantic.fields import FieldInfo

from arena.cluster.placement import Placement
from games import InputError
from games.specs import Options, load_object, validate
from selfplay.estimators.advantages import AdvantageOptions
from selfplay.estimators.estimator import Estimator, FunctionEstimator
from selfplay.estimators.rewards import REWARDS, Reward
from selfplay.estimators.table import ESTIMATORS
from selfplay.evaluation.options import EvaluationOptions
from selfplay.learning.options import (
    CheckpointOptions,
    LearnerOptions,
    PolicyOptions,
    WarmStartOptions,
)
from selfplay.objectives.objective import Objective
from selfplay.objectives.policy_gradient import Reinforce
from selfplay.objectives.table import OBJECTIVES
from selfplay.parts import Names, Needs, Part, find_part
from selfplay.rollouts.options import RolloutOptions
from selfplay.rollouts.samplers import Sampler
from selfplay.rollouts.table import SAMPLERS, find_sampler

OptionsT = TypeVar("OptionsT", bound=Options)

_TABLES: dict[str, Mapping[str, type[Part]]] = {
    "sampler": SAMPLERS,
    "estimator": ESTIMATORS,
    "objective": OBJECTIVES,
}
_FIT_THE_MACHINE = {
    "description", "device", "batch_size", "batch_tokens", "gradient_checkpointing",
    "prompt_cache_mb", "engine", "learners", "rollout_url", *Placement.model_fields,
}  # fmt: skip


class PartChoice(Options):
    """The keys that choose a step's parts."""

    sampler: str = "fresh"
    reward: Names = ()
    estimator: str = "rae"
    objective: str = "reinforce"

    def sampler_class(self) -> type[Sampler]:
        return find_sampler(self.sampler)

    def own_reward_classes(self) -> list[type[Reward]]:
        return [find_part(Reward, name, {}) for name in self.reward]

    def estimator_class(self) -> type[Estimator] | None:
        """None for a user's function."""
        if self.estimator.startswith("py:"):
            return None
        return find_part(Estimator, self.estimator, ESTIMATORS)

    def objective_class(self) -> type[Objective]:
        return find_part(Objective, self.objective, OBJECTIVES)

    def part_classes(self) -> list[type[Part]]:
        chosen = self.sampler_class(), self.estimator_class(), self.objective_class()
        return [*filter(None, chosen), *REWARDS, *self.own_reward_classes()]


class _RunKeys(
    PartChoice,
    RolloutOptions,
    AdvantageOptions,
    PolicyOptions,
    LearnerOptions,
    WarmStartOptions,
    CheckpointOptions,
    EvaluationOptions,
    Placement,
):
    """The keys that every run has, whichever parts it chooses."""

    description: str = ""


def _with_keys_of(parts: Iterable[type[Part]], base: type[Options]) -> Any:
    """`base` with the parts' keys. Two owners may share a key only if they declare it alike."""
    added: dict[str, FieldInfo] = {}
    for part in parts:
        for key, field in part.model_fields.items():
            known = base.model_fields.get(key) or added.setdefault(key, field)
            differs = (known.annotation, known.default) != (field.annotation, field.default)
            if differs or key == "when" or hasattr(base, key):
                raise InputError(
                    f"{part.__name__} has the key {key!r}, which already means something else in "
                    "a recipe; give it another name"
                )
    fields: dict[str, Any] = {key: (field.annotation, field) for key, field in added.items()}
    return create_model("Recipe", __base__=base, **fields)


_BUILT_IN_PARTS = [*REWARDS, *(part for table in _TABLES.values() for part in table.values())]
_BuiltInKeys: Any = _with_keys_of(_BUILT_IN_PARTS, _RunKeys)


class Recipe(_BuiltInKeys):
    """The keys of a run and of all built-in parts. `make_recipe` adds those of a user's parts."""

    @model_validator(mode="after")
    def _parts_fit_together(self) -> "Recipe":
        estimator = self.estimator_class()
        if self.group_size == 1 and estimator and estimator.needs_groups:
            raise ValueError(
                f"{self.estimator} compares rollouts of one deal, so group_size must exceed 1"
            )
        if self.group_size == 1 and self.keep_groups < 1:
            raise ValueError("keep_groups compares rollouts of a deal, so group_size must exceed 1")
        if self.mode != "choose" and self.objective_class().needs_every_move:
            raise ValueError(
                f"{self.objective} needs every move's probability, which only mode choose gives"
            )
        if self.text_weight and self.lora_rank and self.adapter == "answer":
            raise ValueError("an answer adapter reads no ordinary text, so text_weight must be 0")
        if self.optimiser == "muon" and not self.lora_rank:
            raise ValueError("optimiser=muon trains adapters only, so it needs a lora_rank above 0")
        if self.learners > 1 and self.worker_gpus % 1:
            raise ValueError("learners cannot share a GPU, so worker_gpus must be a whole number")
        if self.max_staleness and not (self.uses_workers or self.rollout_url):
            raise ValueError(
                "max_staleness lets workers or a server play ahead, so it needs --workers 2 or "
                "more, or a rollout_url"
            )
        if self.rollout_url and self.mode != "reply":
            raise ValueError(
                f"a rollout_url writes whole replies, and mode {self.mode} chooses its moves in "
                "the run's own process; add --set mode=reply"
            )
        if self.rollout_url and self.lora_rank and self.adapter == "answer":
            raise ValueError(
                "vLLM cannot apply an answer adapter, so a rollout_url needs --set adapter=lora"
            )
        return self

    def has_anchor(self) -> bool:
        consulted = self.options(self.objective_class()).consulted_reference
        return bool(self.anchor_weight) or consulted == "anchor"

    def options(self, owner: type[OptionsT]) -> OptionsT:
        """A part, or a class of options, with this recipe's values for its keys."""
        return validate(owner, {key: getattr(self, key) for key in owner.model_fields}, "recipe")

    def make_estimator(self) -> Estimator:
        if chosen := self.estimator_class():
            return self.options(chosen)
        function = load_object(self.estimator.removeprefix("py:"))
        return validate(FunctionEstimator, {"function": function, "recipe": self}, self.estimator)

    def make_rewards(self) -> list[Reward]:
        """The built-in rewards whose keys are set, and then the user's own."""
        built_in = [self.options(reward) for reward in REWARDS]
        switched_on = [reward for reward in built_in if reward.model_dump(exclude_defaults=True)]
        return [*switched_on, *map(self.options, self.own_reward_classes())]

    def why_unused(self, key: str) -> str | None:
        """What `key` would need in order to have an effect; None if it has one."""
        if key not in _RunKeys.model_fields and not any(
            key in part.model_fields for part in self.part_classes()
        ):
            owners = [
                f"{kind}={name}"
                for kind, table in _TABLES.items()
                for name, part in table.items()
                if key in part.model_fields
            ]
            # A user's estimator gets the whole recipe, so it may well read another estimator's key.
            may_be_read = self.estimator_class() is None and owners[0].startswith("estimator")
            return None if may_be_read else " or ".join(owners)
        conditions = [n for n in type(self).model_fields[key].metadata if isinstance(n, Needs)]
        return next((need.condition for need in conditions if not need.is_met(self)), None)

    def entropy_weight(self, step: int) -> float:
        return self.options(Reinforce).entropy_weight(self.progress(step))

    def identity(self) -> dict[str, Any]:
        """The settings that make it this run. The others are how it fits a machine."""
        return self.model_dump(mode="json", exclude=_FIT_THE_MACHINE)

    def changed_settings(self) -> dict[str, Any]:
        """`identity` without its defaults, so that a key which is added later leaves it alone."""
        changed = self.model_dump(mode="json", exclude=_FIT_THE_MACHINE, exclude_defaults=True)
        return dict(sorted(changed.items()))


def make_recipe(keys: Mapping[str, Any], where: str) -> Recipe:
    """Check `keys`, which may include those of the user's own parts."""
    choice = validate(PartChoice, {k: keys[k] for k in PartChoice.model_fields if k in keys}, where)
    own_parts = tuple(part for part in choice.part_classes() if part not in _BUILT_IN_PARTS)
    if "images" in keys.keys() - _recipe_class(own_parts).model_fields.keys():
        raise InputError(f"{where}: training reads text only; images is for agents that play")
    recipe = validate(_recipe_class(own_parts), keys, where)
    for part in choice.part_classes():  # Each checks how its own keys fit together.
        if conflict := recipe.options(part).conflict_with(recipe):
            raise InputError(f"{where}: {conflict}")
    if conflict := recipe.options(AdvantageOptions).conflict_with(recipe):
        raise InputError(f"{where}: {conflict}")
    return recipe


@cache
def _recipe_class(own_parts: tuple[type[Part], ...]) -> type[Recipe]:
    return _with_keys_of(own_parts, Recipe) if own_parts else Recipe
