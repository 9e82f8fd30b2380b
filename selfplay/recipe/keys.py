"""A recipe: every key of a training run in one flat namespace, and the parts that they make.

No key is declared here except those that choose parts. Each other one belongs to a part, or to a
class of options, and that is all that the code which uses it is given.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, model_validator
from pydantic.fields import FieldInfo

from arena.cluster.placement import Placement
from games import InputError
from games.errors import unknown
from games.specs import Options, OptionsT, load_object, validate
from selfplay.credit.advantages import AdvantageOptions
from selfplay.credit.estimators import Estimator, FunctionEstimator
from selfplay.credit.rewards import REWARDS, Reward
from selfplay.credit.table import ESTIMATORS
from selfplay.learning.options import LearnerOptions, PolicyOptions, WarmStartOptions
from selfplay.losses.penalties import Anchor
from selfplay.losses.table import BONUSES, OBJECTIVES, PENALTIES
from selfplay.losses.terms import LossSum, Objective, Term
from selfplay.parts import (
    IN_PLAY,
    IN_REPLY_MODE,
    WITH_ADVANTAGES,
    Names,
    Needs,
    Part,
    RunOptions,
    find_part,
)
from selfplay.rollouts.options import EvaluationOptions, RolloutOptions
from selfplay.rollouts.samplers import Sampler
from selfplay.rollouts.table import SAMPLERS, find_sampler

_TABLES: dict[str, Mapping[str, Iterable[type[Part]]]] = {
    "sampler": {name: [part] for name, part in SAMPLERS.items()},
    "estimator": {name: [part] for name, part in ESTIMATORS.items()},
    "objective": OBJECTIVES,
}
_FIT_THE_MACHINE = {
    "description", "device", "batch_size", "batch_tokens", "gradient_checkpointing",
    "prompt_cache_mb", "engine", "learners", "rollout_url", *Placement.model_fields,
}  # fmt: skip
_WITH_RETURNS = Needs(
    "an objective that learns from returns", lambda r: r.objective != "distil" or r.terms
)
_BY_VISITS = Needs("another objective than mirror", lambda r: r.objective != "mirror")
_BY_TURNS = Needs("another objective than distil", lambda r: r.objective != "distil")
_WITH_PROCESSES = Needs(
    "workers, learners or a ray_address", lambda r: r.uses_workers or r.learners > 1
)
_NEEDED_ELSEWHERE = {
    "worker_cpus": _WITH_PROCESSES,
    "worker_gpus": _WITH_PROCESSES,
    "history_tokens": Needs("history=chat or history=notes", lambda r: r.history != "none"),
    "experience_count": Needs("experience", lambda r: r.experience),
    **{key: _WITH_RETURNS for reward in REWARDS for key in reward.model_fields},
    **{key: WITH_ADVANTAGES for part in ESTIMATORS.values() for key in part.model_fields},
}
"""The conditions of keys whose owners know nothing of a recipe's other parts."""


class PartChoice(Options):
    """The keys that choose a step's parts."""

    sampler: Annotated[str, IN_PLAY] = "fresh"
    reward: Annotated[Names, _WITH_RETURNS] = ()
    estimator: Annotated[str, WITH_ADVANTAGES] = "rae"
    objective: str = "reinforce"
    terms: Names = ()

    def sampler_class(self) -> type[Sampler]:
        return find_sampler(self.sampler)

    def own_reward_classes(self) -> list[type[Reward]]:
        return [find_part(Reward, name, {}) for name in self.reward]

    def estimator_class(self) -> type[Estimator] | None:
        """None for a user's function."""
        name = self.estimator
        if name.startswith("py:") and not isinstance(load_object(name.removeprefix("py:")), type):
            return None
        return find_part(Estimator, name, ESTIMATORS)

    def term_classes(self) -> list[type[Term]]:
        """A user's objective takes the place of the policy gradient, and of nothing else."""
        if self.objective.startswith("py:"):
            named = (find_part(Objective, self.objective, {}), *BONUSES)
        elif not (named := OBJECTIVES.get(self.objective, ())):
            raise unknown("objective", self.objective, OBJECTIVES)
        added: list[type[Term]] = [find_part(Term, name, {}) for name in self.terms]
        if objectives := [term.__name__ for term in added if issubclass(term, Objective)]:
            raise InputError(f"{objectives[0]} is an objective; name it with the key `objective`")
        return [*named, *PENALTIES, *added]

    def part_classes(self) -> list[type[Part]]:
        chosen = filter(None, (self.sampler_class(), self.estimator_class()))
        return [*chosen, *REWARDS, *self.own_reward_classes(), *self.term_classes()]


class _Averaging(Options):
    """How a step's turns are averaged."""

    visit_power: Annotated[float, _BY_VISITS] = Field(1.0, ge=0, le=1)
    average_over: Annotated[Literal["turns", "tokens", "sequences"], IN_REPLY_MODE, _BY_TURNS] = (
        "turns"
    )


_SECTIONS: dict[str, type[Options]] = {
    "The run": RunOptions,
    "The parts": PartChoice,
    "Play": RolloutOptions,
    "The model": PolicyOptions,
    "Advantages": AdvantageOptions,
    "Averaging": _Averaging,
    "The learner": LearnerOptions,
    "The warm start": WarmStartOptions,
    "Evaluation": EvaluationOptions,
    "Where it runs": Placement,
}


class _RunKeys(*list(_SECTIONS.values())[1:]):  # type: ignore[misc]
    """The keys that every run has, whichever parts it chooses."""

    description: str = ""


def _with_keys_of(parts: Iterable[type[Part]], base: type[Options]) -> Any:
    """`base` with the parts' keys. Two owners may share a key only if they declare it alike."""
    added: dict[str, FieldInfo] = {}
    for part in parts:
        for key, field in part.model_fields.items():
            known = base.model_fields.get(key) or added.setdefault(key, field)
            differs = (known.annotation, known.default) != (field.annotation, field.default)
            if differs or key in ("when", "extends", "precedence") or hasattr(base, key):
                raise InputError(
                    f"{part.__name__} has the key {key!r}, which already means something else in "
                    "a recipe; give it another name"
                )
    fields: dict[str, Any] = {key: (field.annotation, field) for key, field in added.items()}
    return create_model("Recipe", __base__=base, **fields)


_BUILT_IN_PARTS = [*REWARDS, *PENALTIES]
_BUILT_IN_PARTS += [part for table in _TABLES.values() for own in table.values() for part in own]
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
        for term in self.term_classes() if self.mode != "choose" else ():
            if term.needs_every_move:
                raise ValueError(
                    f"{term.__name__} needs every move's probability, which only mode choose gives"
                )
        if self.text_weight and self.lora_rank and self.adapter == "answer":
            raise ValueError("an answer adapter reads no ordinary text, so text_weight must be 0")
        if self.learners > 1 and (self.worker_gpus or 0) % 1:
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

    def make_loss(self) -> LossSum:
        recipe = self.model_copy(update={"anchor": "weights"}) if self.consults_anchor else self
        average_over = self.in_use("average_over") or "turns"
        return LossSum([*map(recipe.options, self.term_classes())], self.visit_power, average_over)

    @property
    def consults_anchor(self) -> bool:
        """Whether a term has the anchor score texts, which one on moves cannot."""
        terms = (self.options(term) for term in self.term_classes() if term is not Anchor)
        return any(term.consulted_reference == "anchor" for term in terms)

    def in_use(self, key: str) -> Any:
        """The key's value, or None if it has no effect."""
        return None if self.why_unused(key) else getattr(self, key)

    def why_unused(self, key: str) -> str | None:
        """What `key` would need in order to have an effect; None if it has one."""
        owners = [part for part in self.part_classes() if key in part.model_fields]
        if any(part not in _BUILT_IN_PARTS and not issubclass(part, Sampler) for part in owners):
            return None
        if not owners and key not in _RunKeys.model_fields:
            choices = [
                f"{kind}={name}"
                for kind, table in _TABLES.items()
                for name, parts in table.items()
                if any(key in part.model_fields for part in parts)
            ]
            # A user's function gets the whole recipe, so it may well read another estimator's key.
            may_be_read = self.estimator_class() is None and choices[0].startswith("estimator")
            return None if may_be_read else " or ".join(choices)
        marks = [*type(self).model_fields[key].metadata, _NEEDED_ELSEWHERE.get(key)]
        unmet = (mark for mark in marks if isinstance(mark, Needs) and not mark.is_met(self))
        return next((need.condition for need in unmet), None)

    def keys_by_part(self) -> dict[str, dict[str, Any]]:
        """The keys that have an effect, each under the first part that has it."""
        values, found = self.model_dump(mode="json"), {}
        for title, owner in (_SECTIONS | {p.__name__: p for p in self.part_classes()}).items():
            own = [key for key in owner.model_fields if key in values and not self.why_unused(key)]
            found[title] = {key: values.pop(key) for key in own}
        return {title: keys for title, keys in found.items() if keys}

    def identity(self) -> dict[str, Any]:
        """The settings that make it this run. The others are how it fits a machine."""
        return self.model_dump(mode="json", exclude=_FIT_THE_MACHINE)

    def changed_settings(self) -> dict[str, Any]:
        """`identity` without its defaults, so that a key which is added later leaves it alone."""
        changed = self.model_dump(mode="json", exclude=_FIT_THE_MACHINE, exclude_defaults=True)
        return dict(sorted(changed.items()))


def recipe_class(keys: Mapping[str, Any], where: str) -> type[Recipe]:
    """`Recipe`, with the keys of any parts of the user's own that `keys` choose."""
    choice = validate(PartChoice, {k: keys[k] for k in PartChoice.model_fields if k in keys}, where)
    return _with_own(tuple(part for part in choice.part_classes() if part not in _BUILT_IN_PARTS))


@cache
def _with_own(parts: tuple[type[Part], ...]) -> type[Recipe]:
    return _with_keys_of(parts, Recipe) if parts else Recipe


def make_recipe(keys: Mapping[str, Any], where: str) -> Recipe:
    """Check `keys`, each alone and all together."""
    model = recipe_class(keys, where)
    if "images" in keys.keys() - model.model_fields.keys():
        raise InputError(f"{where}: training reads text only; images is for agents that play")
    recipe = validate(model, keys, where)
    for part in (*recipe.part_classes(), AdvantageOptions):
        if conflict := recipe.options(part).conflict_with(recipe):
            raise InputError(f"{where}: {conflict}")
    return recipe
