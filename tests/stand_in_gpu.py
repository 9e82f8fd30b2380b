"""A GPU for the tests on a machine that has none. It computes on the CPU.

Each tensor's storage is marked as the host's or the card's, and operations refuse what CUDA would:
mixing the two, reading a card's tensor as an array, or a kernel that only a CPU has. With TF32 on,
products are rounded as a card would round them. It knows no kernels, no memory and no NCCL.
"""

import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import peft
import torch
import transformers.generation.continuous_batching  # noqa: F401 - It must find no GPU at import.
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CARD = torch.device("cuda", 0)
_CARDS_PROPERTIES = {"device": CARD, "is_cuda": True, "is_cpu": False}
_MOVES = {"to", "cpu", "cuda", "type_as"}
_FOLLOW_THEIR_FIRST = {"copy_", "view_as", "expand_as", "__getitem__", "__setitem__"}
_TAKE_BOTH = {"__set__", "_has_compatible_shallow_copy_type", "backward", "grad", "_fused_adamw_"}


def is_on_card(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_card", False)


def _placed(result, on_card):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(result):
            tensor.untyped_storage().is_on_card = on_card
    return result


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _as_tf32(tensor):
    """With 10 bits of its fraction."""
    if tensor.dtype != torch.float32:
        return tensor
    return tensor + ((tensor.view(torch.int32) & -(1 << 13)).view(torch.float32) - tensor).detach()


class _Placing(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = _tensors(args, kwargs)
        on_card = any(map(is_on_card, tensors))
        if on_card and name == "__get__":
            attribute = getattr(function.__self__, "__name__", "")
            if attribute in _CARDS_PROPERTIES:
                return _CARDS_PROPERTIES[attribute]
        if name in _MOVES:
            return _moved(function, name, args, kwargs)
        if on_card:
            _check(function, name, args, tensors)
        if name in _FOLLOW_THEIR_FIRST:
            on_card = is_on_card(args[0])
        if kwargs.get("device") is not None or name == "tensor":
            on_card = _names_card(kwargs.get("device"))
            kwargs |= {"device": "cpu"} if on_card else {}
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "is_on_card", False) != on_card:
            raise RuntimeError("Expected a generator of the tensor's own device")
        if on_card and name == "linear" and torch.backends.cuda.matmul.fp32_precision == "tf32":
            args = tree_map_only(torch.Tensor, _as_tf32, args)
        result = function(*args, **kwargs)
        return _placed(result, True) if on_card else result


def _check(function, name, args, tensors):
    """For an operation that has a tensor of the card."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if any(word in str(function) for word in ("for_cpu", "mkldnn", "quantized")):
        raise NotImplementedError(f"{function} has no CUDA kernel")
    if name in ("__getitem__", "__setitem__"):
        if not is_on_card(args[0]) and any(map(is_on_card, _tensors(args[1]))):
            raise RuntimeError("indices should be on the cpu or on the indexed tensor's device")
    elif name not in _TAKE_BOTH | _FOLLOW_THEIR_FIRST and any(
        tensor.dim() and not is_on_card(tensor) for tensor in tensors
    ):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")


def _moved(function, name, args, kwargs):
    tensor, *rest = args
    on_card = {"cpu": False, "cuda": True}.get(name, is_on_card(tensor))
    for target in (*rest, kwargs.get("device")):
        if isinstance(target, torch.Tensor):
            on_card = is_on_card(target)
        elif isinstance(target, str | torch.device):
            on_card = _names_card(target)
    rest = ["cpu" if _names_card(value) else value for value in rest]
    kwargs = {key: "cpu" if _names_card(value) else value for key, value in kwargs.items()}
    result = tensor if name == "cuda" else function(tensor, *rest, **kwargs)
    is_copied = result is tensor and on_card != is_on_card(tensor)
    return _placed(result.clone() if is_copied else result, on_card)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.is_on_card = _names_card(device)


@contextmanager
def stand_in_gpu():
    """Within this, torch finds one GPU."""
    placing, autocast, is_autocast = _Placing(), torch.autocast.__init__, torch.is_autocast_enabled
    cast_type = torch.get_autocast_dtype

    def placed(function):
        """For what torch's mode does not reach: a backward pass, and another thread."""

        def call(*args, **kwargs):
            with placing:
                return function(*args, **kwargs)

        return call

    def autocast_on_cpu(context, device_type, *args, **kwargs):
        autocast(context, "cpu", *args, **kwargs)

    answers = {
        "is_available": True, "device_count": 1, "current_device": 0, "synchronize": None,
        "is_current_stream_capturing": False, "reset_peak_memory_stats": None,
        "max_memory_allocated": 0, "get_rng_state": None, "set_rng_state": None, "set_device": None,
        "get_device_name": "a stand-in",
    }  # fmt: skip
    replaced = {
        **{f"torch.cuda.{name}": partial(_answer, answer) for name, answer in answers.items()},
        "torch.Generator": _Generator,
        "torch.autocast.__init__": autocast_on_cpu,
        "torch.is_autocast_enabled": lambda *_: is_autocast("cpu"),
        "torch.get_autocast_dtype": lambda _: cast_type("cpu"),
        "torch.autograd._engine_run_backward": placed(torch.autograd._engine_run_backward),
        "threading.Thread.run": placed(threading.Thread.run),
        "torch.utils.checkpoint._infer_device_type": partial(_answer, "cpu"),
    }
    with ExitStack() as stack:
        for target, value in replaced.items():
            stack.enter_context(patch(target, value))
        for module in (peft.peft_model, peft.utils.save_and_load):
            stack.enter_context(patch.object(module, "infer_device", partial(_answer, "cpu")))
        checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
        stack.enter_context(patch.dict(checks, default=lambda own: (own.shape, own.dtype)))
        stack.enter_context(placing)
        yield


def _answer(answer, *_args, **_kwargs):
    return answer
