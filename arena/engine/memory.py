"""Running out of memory stops a run. Void matches would be the long ones, and bias the rest."""

import errno
import re

from games import Stopped

# torch's CPU allocator, and its CUDA, MPS and cuBLAS errors.
_TORCH_MESSAGE = re.compile(r"allocate memory|not enough memory|out of memory|_ALLOC_FAILED")
_LONGEST_QUOTE = 300


def stop_if_out_of_memory(error: BaseException, who: str) -> None:
    if cause := memory_error_in(error):
        said = " ".join(str(cause).split())[:_LONGEST_QUOTE]
        raise Stopped(
            f"{who} ran out of memory ({type(cause).__name__}{said and ': '}{said}). "
            "Free some, or use shorter prompts or replies, and run the command again to continue."
        ) from None


def memory_error_in(error: BaseException) -> Exception | None:
    """`error` or the one that it was raised from, if that is for lack of memory."""
    both = (error, error.__cause__)
    return next((e for e in both if isinstance(e, Exception) and _is_out_of_memory(e)), None)


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, RuntimeError):  # By name, since torch need not be loaded.
        return type(error).__name__ == "OutOfMemoryError" or bool(_TORCH_MESSAGE.search(str(error)))
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError)
