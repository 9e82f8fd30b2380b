"""The device that a model runs on, and what its arithmetic is."""

import os
from pathlib import Path

import torch

from games import InputError

_DEVICE_FILES = Path("/dev")


def chosen_device(name: str) -> torch.device:
    """`auto` is the GPU if there is one. It is never the CPU beside a GPU that was overlooked."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and _has_visible_gpu():
            build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
            raise InputError(
                f"this machine has an NVIDIA GPU that torch {torch.__version__}, built {build}, "
                "cannot use. Install a build that fits the driver. To run on the CPU, set "
                "device=cpu, or the variable CUDA_VISIBLE_DEVICES to nothing"
            )
    try:
        device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name!r} is not available: {error}") from error
    if device.type == "cuda":  # cuDNN plans anew for each shape, and every token has another.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def precision(network: torch.nn.Module) -> str:
    """What the network's products are computed in at this moment."""
    weight = next(network.parameters())
    if torch.is_autocast_enabled(kind := weight.device.type):
        return str(torch.get_autocast_dtype(kind)).removeprefix("torch.")
    is_tf32 = weight.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    name = str(weight.dtype).removeprefix("torch.")
    return "TF32" if is_tf32 and name == "float32" else name


def device_in_words(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return "the CPU" if device.type == "cpu" else str(device)


def _has_visible_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(_DEVICE_FILES.glob("nvidia[0-9]*"))
