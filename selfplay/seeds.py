"""One recipe with several seeds, or several values of a key: a run for each, in one folder."""

import math
import re
from collections.abc import Container, Sequence
from itertools import product
from pathlib import Path

from arena.records import digest
from arena.store.schema import DATABASE
from games import InputError

MOST_ARMS = 200
_VALUE = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\{[^}]*\}|[^,])+""")


def arm_folders(sweeps: Sequence[str], fixed: Container[str], out: Path) -> dict[Path, list[str]]:
    """The folder and the assignments of each arm of some `key=a,b`. Without any, that is `out`."""
    axes: dict[str, list[str]] = {}
    for sweep in sweeps:
        key, _, listed = (part.strip() for part in sweep.partition("="))
        values = [value.strip() for value in _VALUE.findall(listed)]
        if not key or not values or len(set(values)) < len(values):
            raise InputError(f"--sweep takes a key and different values, as key=a,b, not {sweep!r}")
        if key == "seed":
            raise InputError("give the seeds with --seeds")
        if key in fixed or key in axes:
            raise InputError(f"{key} is swept, and also given otherwise")
        axes[key] = [f"{key}={value}" for value in values]
    if math.prod(map(len, axes.values())) > MOST_ARMS:
        raise InputError(f"a sweep takes at most {MOST_ARMS} arms")
    return {out / _folder_name("+".join(arm)): list(arm) for arm in product(*axes.values())}


def _folder_name(arm: str) -> str:
    """Without what a path or a spec would take for its own, and still one arm's alone."""
    plain = re.sub(r"[^\w.=+-]+", "_", arm)[:100]
    return plain if plain == arm else f"{plain}-{digest(arm)[:6]}"


def seed_folders(seeds: str, out: Path) -> dict[int, Path]:
    """The folder under `out` of each seed in a list such as `0,1,2`."""
    try:
        numbers = [int(seed) for seed in seeds.replace(",", " ").split()]
    except ValueError:
        numbers = []
    if not numbers or len(set(numbers)) < len(numbers):
        raise InputError(f"--seeds takes different whole numbers, such as 0,1,2, not {seeds!r}")
    if (out / DATABASE).exists():
        raise InputError(
            f"{out} is a run, and --seeds needs a folder for runs; choose another --out"
        )
    return {seed: out / f"seed-{seed}" for seed in numbers}


def run_with_settings(seed_folder: Path) -> Path:
    """The seed's own run, or that of another seed if it has not begun."""
    begun = sorted(file.parent for file in seed_folder.parent.glob(f"seed-*/{DATABASE}"))
    return seed_folder if seed_folder in begun or not begun else begun[0]


def check_holds_no_seeds(out: Path) -> None:
    """A new run must not begin on top of the runs of `--seeds`, where it would hide them."""
    if not (out / DATABASE).exists() and any(out.glob(f"seed-*/{DATABASE}")):
        raise InputError(f"{out} holds a run for each seed; continue them with --seeds")
    if not (out / DATABASE).exists() and any(out.glob(f"*=*/seed-*/{DATABASE}")):
        raise InputError(f"{out} holds a sweep; continue it with the same --sweep")
