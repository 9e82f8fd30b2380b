"""Groups the runs that differ only in seed, and names each group by what sets it apart."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from arena.reports.names import shipped_name, short_names
from arena.store.addresses import without_addresses

Settings = Mapping[str, Any]
Metrics = Mapping[str, Mapping[int, float]]

INCIDENTAL_SETTINGS = frozenset({
    "seed", "description", "track", "device", "batch_size", "batch_tokens", "engine", "learners",
    "gradient_checkpointing", "prompt_cache_mb", "rollout_url", "workers", "ray_address",
    "worker_cpus", "worker_gpus", "max_cost",
})  # fmt: skip
"""The seed, and the settings that only fit a run to a machine. They make no other experiment."""

_PRESETS = ("small", "medium", "large")
"""As a `model`, these mean random weights, and never a run of that name."""

_MOST_SETTINGS_IN_A_NAME = 3
_LONGEST_VALUE = 40
_NOT_SET = "(not set)"


class Spread(NamedTuple):
    """A metric at one step, over the seeds that have it."""

    mean: float
    low: float
    high: float
    seeds: int


@dataclass(frozen=True, slots=True)
class RunGroup:
    """One experiment: runs whose settings differ only in the seed."""

    name: str
    runs: tuple[str, ...]
    seeds: tuple[int | None, ...]
    differences: Mapping[str, str]
    """Its value of each setting that is not the same in all groups, as short text."""

    def curves(self, metrics: Mapping[str, Metrics]) -> dict[str, dict[int, Spread]]:
        """Each metric by step, from each run's `Run.metrics()`."""
        values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for run in self.runs:
            for metric, curve in metrics[run].items():
                for step, value in curve.items():
                    if value is not None and isfinite(value):  # SQLite reads a NaN back as None.
                        values[metric][step].append(value)
        return {
            metric: {at: Spread(fmean(v), min(v), max(v), len(v)) for at, v in sorted(own.items())}
            for metric, own in values.items()
        }


class Parent(NamedTuple):
    """The run from whose checkpoint another began, and that checkpoint's step."""

    run: str
    step: int

    def note(self, child: str) -> str:
        return f"{child} began from step {self.step} of {self.run}."


def parents(settings: Mapping[str, Settings], folders: Mapping[str, Path]) -> dict[str, Parent]:
    """Those among these runs. A stored path may be from another folder, so its end counts."""
    paths, found = {run: folders[run].resolve().parts for run in settings}, {}
    for child, own in settings.items():
        model = str(own.get("model", ""))
        start = re.fullmatch(r"(.+?)(?:/final|/checkpoints/step-(\d+))?/?", model)
        if not start or model in _PRESETS:
            continue
        ending = tuple(part for part in Path(start[1]).parts if part != "..")
        fitting = [run for run in paths if run != child and paths[run][-len(ending) :] == ending]
        if len(fitting) == 1:
            step = start[2] or settings[fitting[0]].get("steps") or 0
            found[child] = Parent(fitting[0], int(step))
    return found


def from_first_parent(
    metrics: Mapping[str, Metrics], began: Mapping[str, Parent]
) -> dict[str, Metrics]:
    """With each run's steps going on from its parent's, if that is among them."""

    def start(run: str, seen: tuple[str, ...] = ()) -> int:
        parent = began.get(run)
        if parent is None or parent.run not in metrics or run in seen:
            return 0
        return parent.step + start(parent.run, (*seen, run))

    return {
        run: {name: {start(run) + at: v for at, v in curve.items()} for name, curve in own.items()}
        if start(run)
        else own
        for run, own in metrics.items()
    }


def shared_steps(curve: Mapping[int, Spread]) -> dict[int, Spread]:
    """Only the steps that every seed has: a mean would jump where a seed drops out."""
    seeds = max(spread.seeds for spread in curve.values())
    return {step: spread for step, spread in curve.items() if spread.seeds == seeds}


def short_seed_notes(
    groups: Sequence[RunGroup], metrics: Mapping[str, Metrics], unit: str
) -> Iterator[str]:
    reached = {run: max(map(max, own.values()), default=0) for run, own in metrics.items()}
    for group in groups:
        furthest = max(reached[run] for run in group.runs)
        for run in (run for run in group.runs if reached[run] < furthest):
            yield (
                f"{run} has only reached {unit.lower()} {reached[run]} of the {furthest} that "
                "another seed has, and the curves that it is part of end there."
            )


def metric_title(metric: str) -> str:
    spelled = re.sub(r"\b(kl|dpo|kto|gae)\b", lambda word: word[0].upper(), metric)
    return spelled[:1].upper() + spelled[1:].replace("/", ": ", 1)


def group_runs(settings: Mapping[str, Settings], longest_name: int = 200) -> list[RunGroup]:
    """The groups among some runs, given each run's name or path and its `Run.settings()`.

    Two runs with one seed are no independent trials, and so never share a group. A group is named
    by the settings that differ if up to three do and they fit in `longest_name`, and otherwise by
    its runs' names.
    """
    experiments = {
        run: without_addresses({k: v for k, v in own.items() if k not in INCIDENTAL_SETTINGS})
        for run, own in settings.items()
    }
    seeds = {run: own.get("seed") for run, own in settings.items()}
    members: list[list[str]] = []
    for run in settings:
        alike = (runs for runs in members if experiments[runs[0]] == experiments[run])
        fitting = (runs for runs in alike if seeds[run] not in map(seeds.get, runs))
        if group := next(fitting, None):
            group.append(run)
        else:
            members.append([run])
    differences = differing([experiments[runs[0]] for runs in members])
    names = _first_distinct(
        [n * (len(n) <= longest_name) for n in map(_name_by_settings, differences)],
        [_shared_name(runs) for runs in members],
        [runs[0] for runs in members],
    )
    return [
        RunGroup(name, tuple(runs), tuple(seeds[run] for run in runs), own)
        for name, runs, own in zip(names, members, differences, strict=True)
    ]


def differing(settings: Sequence[Settings]) -> list[dict[str, str]]:
    """Each one's values of the settings that are not the same in all, as short text."""
    found: list[dict[str, str]] = [{} for _ in settings]
    for key in dict.fromkeys(key for own in settings for key in own):
        values = [own.get(key, _NOT_SET) for own in settings]
        if all(value == values[0] for value in values):
            continue
        if all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
            for own, inner in zip(found, differing(values), strict=True):
                own |= {f"{key}.{name}": text for name, text in inner.items()}
            continue
        texts = [_as_text(value) for value in values]
        labels = short_names(texts, _LONGEST_VALUE)
        for own, text in zip(found, texts, strict=True):
            own[key] = " ".join(labels[text].split())
    return found


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and value.keys() == {"text"}:  # A prompt template.
        return shipped_name(value) or str(value["text"])
    is_even_mix = isinstance(value, dict) and all(weight == 1 for weight in value.values())
    if value and (is_even_mix or isinstance(value, list)):
        return "+".join(map(_as_text, value))
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _name_by_settings(differences: Mapping[str, str]) -> str:
    if len(differences) > _MOST_SETTINGS_IN_A_NAME:
        return ""
    return ", ".join(f"{key}={value}" for key, value in differences.items())


def _shared_name(runs: Sequence[str]) -> str:
    """`runs/kuhn`, for `runs/kuhn/seed-0` and `runs/kuhn/seed-1`."""
    if len(runs) == 1:
        return runs[0]
    start = os.path.commonprefix(list(runs))  # noqa: RUF071 - A name may end in its seed.
    shared = re.sub(r"(?i)[\W_]*(seed)?[\W_]*\d*$", "", start)
    return shared or ", ".join(runs)


def _first_distinct(*choices: list[str]) -> list[str]:
    """The first list in which every group has a name of its own."""
    distinct = (names for names in choices if all(names) and len(set(names)) == len(names))
    return next(distinct, choices[-1])
