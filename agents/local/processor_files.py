"""The files that tell a vision model's processor how to read pictures."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers

_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    "chat_template.json",
)


def copy_processor(network: Any, folder: Path) -> None:
    """Put those of the model that `network` was loaded from beside its saved weights.

    They are copied, since loading a processor may need packages that text does not.
    """
    with_vision = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(network.config), None)
    for name in _FILES if type(network) is with_vision else ():
        file = None
        with suppress(OSError):  # No model has all of them.
            file = transformers.utils.cached_file(network.name_or_path, name)
        if file:
            shutil.copyfile(file, folder / name)
