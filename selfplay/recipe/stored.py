"""The recipe that a training run has stored, so that `--out RUN` alone continues it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_origin

from agents.prompts.options import PromptOptions
from agents.prompts.template import SHIPPED
from agents.settings import FINGERPRINT
from arena.analysis.playback import trusted_rules
from arena.cluster.placement import Placement
from arena.jobs.trust import Risk, Trust, check_trusted, is_harmless_spec
from arena.store.commands import holds_a_run, open_run_of
from arena.store.taught import TAUGHT_BY
from games import InputError
from selfplay.learning.options import PRESETS
from selfplay.recipe.files import check_effects
from selfplay.recipe.keys import PartChoice, Recipe, make_recipe
from selfplay.rollouts.options import POOL, SELF
from selfplay.upgrade import upgraded

_NO_KEYS = {"command", TAUGHT_BY, FINGERPRINT}
_WHERE_IT_RUNS = {"device", "learners", *Placement.model_fields}
"""These are for each command to say."""
_PLAIN_TEXT = {"description", "system", "template_args", "lora_modules"}
_GAMES = {"games", "held_out"}
_AGENTS = {"baselines", "opponents", "warm_start_agent"}


def stored_recipe(out: str | Path, overrides: Mapping[str, Any], trust: Trust = ()) -> Recipe:
    """The run's recipe with `overrides`. `trust` names the keys whose stored values may be used."""
    if not holds_a_run(out):
        raise InputError(f"name a recipe, since {out} holds no run to continue")
    with open_run_of("train", out) as run:
        settings = run.settings()
    if not settings:
        raise InputError(f"name a recipe, since {out} stopped before it had stored one")
    left_out = {*_NO_KEYS, *_WHERE_IT_RUNS, *overrides}
    stored = {key: value for key, value in upgraded(settings).items() if key not in left_out}
    if stored.get("experience"):
        raise InputError(
            f"{out} has only a digest of its experience; give it again with --set experience=RUN"
        )
    risks = [Risk("key", k, value) for k, value in stored.items() if not _is_harmless(k, value)]
    check_trusted(out, risks, trust, settings)
    where = f"the recipe in {out}"
    recipe = make_recipe({**stored, **overrides}, where)
    check_effects(recipe, overrides, settings, where)
    return recipe


def _is_harmless(key: str, value: Any) -> bool:
    """Whether it can name no code, file or server. Text is risky unless its key is known here."""
    field = Recipe.model_fields.get(key)
    if key in _PLAIN_TEXT or (key == "prompt" and value in _shipped_prompts()):
        return True
    if field and (value == field.default or get_origin(field.annotation) is Literal):
        return True
    return all(_is_built_in(key, text) for text in _texts(value))


def _shipped_prompts() -> list[Any]:
    options = (PromptOptions.model_validate({"prompt": name}) for name in SHIPPED)
    return [each.model_dump()["prompt"] for each in options]


def _is_built_in(key: str, name: str) -> bool:
    if key in _GAMES:
        return trusted_rules(name) is not None
    if key == "model":
        return name in PRESETS
    if key in _AGENTS:
        return name in (SELF, POOL) or is_harmless_spec(name)
    return key in PartChoice.model_fields and all(map(str.isidentifier, name.split("+")))


def _texts(value: Any) -> list[str]:
    """Every string in some JSON data, the keys of objects included."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []
