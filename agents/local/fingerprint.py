"""Digests of the files that decide how a model in a folder plays, wherever the folder lies."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from games.specs import file_digest

_SETUP_FILES = (
    "config.json", "generation_config.json", "*token*.json", "*.model",
    "vocab.*", "merges.txt", "chat_template.*", "*processor_config.json",
)  # fmt: skip


def weight_digests(folder: Path) -> list[str]:
    files = sorted([*folder.rglob("*.safetensors"), *folder.glob("*.bin")])
    return [_digest(file, file.stat().st_ctime_ns, file.stat().st_size) for file in files]


def setup_digest(folder: Path, adapters: Sequence[Path] = ()) -> str:
    """Of its configuration, its adapters' settings, its tokenizer and its chat template."""
    files = sorted({file for pattern in _SETUP_FILES for file in folder.glob(pattern)})
    contents = [file_digest(file) for file in files], [*map(_adapter_settings, adapters)]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def _adapter_settings(adapter: Path) -> object:
    config = json.loads((adapter / "adapter_config.json").read_text(encoding="utf-8"))
    config.pop("base_model_name_or_path", None)  # The base has its own digests, wherever it lies.
    if isinstance(modules := config.get("target_modules"), list):
        modules.sort()  # peft writes a set, in any order.
    return sorted(config.items())


@lru_cache(maxsize=256)
def _digest(file: Path, changed: int, size: int) -> str:
    """Weights are large, so each version of a file is read once."""
    return file_digest(file)
