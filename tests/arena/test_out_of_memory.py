"""Running out of memory stops a run, and voids no match."""

import errno

import pytest

import arena
from games import Stopped
from tests.support import Bot, export, play_at_random, self_play


class OutOfMemoryError(RuntimeError):
    """Named and derived as torch's is."""


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OutOfMemoryError("Tried 2 GiB"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        OSError(errno.ENOMEM, "No room"),
    ],
)
def test_the_run_stops_with_the_reason_and_continues(tmp_path, error):
    def choose(decision):
        if is_short and len(decision.earlier) == 3:
            raise error
        return play_at_random(decision)

    def run(out):
        arena.tournament("tic_tac_toe", {"big": Bot(choose), "random": "random"}, out, deals=5)
        return export(out)

    is_short = True
    with pytest.raises(Stopped, match=rf"big ran out of memory \({type(error).__name__}"):
        run(tmp_path / "stopped")
    assert "void" not in {match["outcome"] for match in export(tmp_path / "stopped")}
    is_short = False
    assert run(tmp_path / "stopped") == run(tmp_path / "whole")


def test_so_it_does_in_a_hook_and_in_an_async_agent():
    class Hooked(Bot):
        def start(self, match_id, seat):
            raise MemoryError

    class Waiting:
        async def act(self, decisions):
            raise MemoryError

    for agent in (Hooked(), Waiting()):
        with pytest.raises(Stopped, match="out of memory"):
            self_play("kuhn_poker", agent)
