"""How learners on one machine find each other.

Ray Train's controller imports this module, so it must not load transformers.
"""

from ray.train.backend import Backend
from ray.train.torch import TorchConfig


class WithoutListener(TorchConfig):
    """Torch's usual rendezvous listens on every interface. On one machine, a file serves."""

    backend_cls = Backend
