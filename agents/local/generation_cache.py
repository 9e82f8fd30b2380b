"""Preallocates the key-value cache of generation, which otherwise copies itself for each token."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad
from transformers.cache_utils import DynamicLayer

_SPARE_TOKENS = 64


class _PreallocatedLayer(DynamicLayer):
    """One layer's cache, whose `keys` and `values` are the filled part of two larger tensors."""

    keys: Tensor
    values: Tensor

    def __init__(self, filled: Any) -> None:
        super().__init__()
        self.lazy_initialization(filled.keys, filled.values)
        self.keys, self.values = filled.keys, filled.values
        self._stores = [self.keys, self.values]

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.keys.shape[2]
        end = start + keys.shape[2]
        if end > self._stores[0].shape[2]:
            room = (0, 0, 0, end - start + _SPARE_TOKENS)
            self._stores = [pad(filled, room) for filled in (self.keys, self.values)]
        for store, new in zip(self._stores, (keys, values), strict=True):
            store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self._stores)
        return self.keys, self.values

    def reorder_cache(self, rows: Tensor) -> None:
        self._stores = [store.index_select(0, rows.to(store.device)) for store in self._stores]
        self.keys, self.values = (store[:, :, : self.keys.shape[2]] for store in self._stores)


def preallocate(cache: Any) -> None:
    """Give each full-attention layer spare room. Windowed and recurrent ones stay as they are."""
    for at, layer in enumerate(getattr(cache, "layers", ())):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[at] = _PreallocatedLayer(layer)
