"""Faster passes for a network's frozen linear layers and its LoRA layers on a CPU.

Torch multiplies float32 with MKL, which runs at half speed on AMD's processors with AVX-512. There
frozen weights are multiplied by oneDNN, through the operators that `torch.compile` uses. Elsewhere
MKL is the faster one, except for the few rows of a sampling step. Those wait for memory, so FBGEMM
reads weights that came in 16 bits in 16 bits, and still computes in float32.
"""

import ctypes
import platform
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

_LARGEST_COPY = 2 << 30
"""In bytes. A larger model's weights are not copied, since a laptop could not hold them twice."""
_USUAL_ROWS, _FEW_ROWS = 32, 64
_FEWEST_WEIGHTS = 1 << 16
"""oneDNN plans anew for each number of rows, which takes longer than a smaller product does."""
_OPERATORS = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")
"""They are private, so a version of torch may lack one. Layers then keep their plain pass."""
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and all(
    hasattr(torch.ops.mkldnn, name) for name in _OPERATORS
)
_IS_AMD = torch.cpu.get_capabilities().get("sse4a")  # No other maker has these instructions.
_MKL_IS_SLOW = bool(_IS_AMD) and torch.backends.cpu.get_cpu_capability() == "AVX512"
_HAS_FBGEMM = "fbgemm" in torch.backends.quantized.supported_engines and all(
    hasattr(torch.ops.quantized, name) for name in ("linear_prepack_fp16", "linear_dynamic_fp16")
)
_LOST_IN_16_BITS = 2**-25
"""What float16 may lose of a tiny bfloat16 weight. That is below float32's rounding of a sum."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def speed_up_layers(network: Any) -> None:
    """Give the layers their faster passes, for good. Results change only by rounding."""
    if network.device.type != "cpu":
        return
    _keep_freed_memory()
    for layer in network.modules():
        if "forward" in vars(layer):
            continue
        if type(layer) is torch.nn.Linear and _suits_onednn(layer.weight):
            vars(layer)["forward"] = _FrozenLinear(layer)
        elif _is_plain_lora(layer):
            layer.forward = partial(_lora_forward, layer)


def prepack_weights(network: Any) -> None:
    """Let frozen weights keep a copy in the layout that their product reads.

    Otherwise each product rearranges them anew. With the few rows of a sampling step, that takes
    about a third of the time.
    """
    layers = [layer for layer in network.modules() if isinstance(layer.forward, _FrozenLinear)]
    if sum(layer.weight.nbytes for layer in layers) <= _LARGEST_COPY:
        for layer in layers:
            layer.forward.may_prepack = True


def times(rows: Tensor, weight: Tensor) -> Tensor:
    """`rows @ weight`, without a gradient."""
    return _multiply(rows, weight.T) if _MKL_IS_SLOW and _suits_onednn(weight) else rows @ weight


def _keep_freed_memory() -> None:
    """glibc would hand each pass's tensors back to the system, which must clear them again."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_TRIM_THRESHOLD, -1)
        set_option(_M_MMAP_THRESHOLD, 32 << 20)  # Larger blocks, such as caches, still go back.


class _FrozenLinear:
    """A linear layer's forward pass, which is the plain one whenever the layer is trained."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self.may_prepack = False
        self._prepacked: Any = None
        self._source: tuple[int, int] | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        weight, bias = self._layer.weight, self._layer.bias
        is_frozen = _suits_onednn(weight) and (bias is None or not bias.requires_grad)
        if not (is_frozen and (_MKL_IS_SLOW or self.may_prepack)):
            return linear(inputs, weight, bias)
        if self.may_prepack and self._source != (source := (weight.data_ptr(), weight._version)):
            self._prepacked, self._source = _prepacked(weight), source
        fastest = weight if self._prepacked is None else self._prepacked
        if type(fastest) is Tensor and not _MKL_IS_SLOW and inputs.shape[:-1].numel() > _FEW_ROWS:
            return linear(inputs, weight, bias)
        if inputs.requires_grad and torch.is_grad_enabled():
            return _FrozenProduct.apply(inputs, fastest, bias, weight)
        return _multiply(inputs, fastest, bias)


def _prepacked(weight: Tensor) -> Any:
    """A copy of the weight for `_multiply`: in 16 bits if that loses nothing."""
    if _HAS_FBGEMM and not _MKL_IS_SLOW and weight.dtype == torch.float32:
        rows = weight.detach().split(1024)  # So that no copy of all is made just to compare.
        if all((own.half().float() - own).abs().max() <= _LOST_IN_16_BITS for own in rows):
            return torch.ops.quantized.linear_prepack_fp16(weight, None)
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)


class _FrozenProduct(torch.autograd.Function):
    """A frozen layer's product with the gradient of its inputs, which oneDNN's operator lacks."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, fastest: Any, bias: Any, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return _multiply(inputs, fastest, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return times(gradient, *context.saved_tensors), None, None, None


def _multiply(inputs: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor:
    if isinstance(weight, Tensor):
        return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
    outputs = torch.ops.quantized.linear_dynamic_fp16.default(inputs, weight)
    return outputs if bias is None else outputs.add_(bias)


def _suits_onednn(weight: Tensor) -> bool:
    # A quantised or sharded weight is of another class, and the operator knows no autocast.
    is_frozen = type(weight) is torch.nn.Parameter and not weight.requires_grad
    if not (is_frozen and weight.is_cpu and _HAS_ONEDNN) or torch.is_autocast_enabled("cpu"):
        return False
    if weight.numel() < _FEWEST_WEIGHTS:
        return False
    if weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32


def _is_plain_lora(layer: Any) -> bool:
    if not hasattr(layer, "lora_A") or type(layer.base_layer) is not torch.nn.Linear:
        return False
    is_float32 = all(weight.dtype == torch.float32 for weight in layer.parameters())
    return is_float32 and not layer.lora_variant and not any(layer.lora_bias.values())


def _lora_forward(layer: Any, inputs: Tensor) -> Tensor:
    """What peft computes, without its checks and its two extra passes over the outputs."""
    outputs = layer.base_layer(inputs).flatten(0, -2)
    for name in () if layer.disable_adapters else layer.active_adapters:
        if name in layer.lora_A:
            reduced = layer.lora_A[name](inputs).flatten(0, -2) * layer.scaling[name]
            outputs = torch.addmm(outputs, reduced, layer.lora_B[name].weight.T)
    return outputs.unflatten(0, inputs.shape[:-1])
