"""Compares mathematical answers through math-verify, from any thread.

math-verify ends endless comparisons with a signal, which only a main thread can receive. Other
threads run this file as a program, so it imports nothing of the project.
"""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Sequence

_DIGITS_COMPARED = 6
_LEADING_ZEROS = re.compile(r"-?0?\.(0*)[1-9]")


def are_equal(pairs: Sequence[tuple[str, str]]) -> list[bool]:
    """For each right answer, whether the text beside it gives that answer."""
    if not pairs or threading.current_thread() is threading.main_thread():
        return [_is_equal(*pair) for pair in pairs]
    child = subprocess.run(
        [sys.executable, "-P", __file__],
        input=json.dumps(pairs),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(child.stdout)


def _is_equal(answer: str, given: str) -> bool:
    import math_verify  # It loads slowly, and most runs have no questions.

    # Rounding to a fixed place would make all small numbers equal.
    small = _LEADING_ZEROS.match(answer)
    return math_verify.verify(
        math_verify.parse(f"\\boxed{{{answer}}}"),
        math_verify.parse(given),
        float_rounding=_DIGITS_COMPARED + (len(small[1]) if small else 0),
    )


if __name__ == "__main__":
    json.dump(are_equal(json.load(sys.stdin)), sys.stdout)
