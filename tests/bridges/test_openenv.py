"""`make test` runs these in an environment of their own."""

import asyncio
import json
import runpy
import subprocess
import sys
from contextlib import contextmanager

import pytest

import arena
from tests.support import ROOT, export, free_port, wait_until_served

openenv = pytest.importorskip("openenv")


@contextmanager
def serving(*flags):
    command = [sys.executable, "-c", "from arena.cli import app; app()", "serve", "leduc_poker"]
    url = f"http://127.0.0.1:{(port := free_port())}"
    with subprocess.Popen(
        [*command, "--opponent", "random", "--port", str(port), *flags]
    ) as server:
        try:
            wait_until_served(f"{url}/health", server)
            yield url
        finally:
            server.kill()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    run = tmp_path_factory.mktemp("served")
    with serving("--out", run) as url:
        yield url, run


def test_64_sessions_at_once_each_see_only_their_seat(served):
    url, run = served

    async def play(deal, everyone):
        async with openenv.GenericEnvClient(base_url=url) as env:
            results = [await env.reset(seed=deal)]
            await everyone.wait()
            while not results[-1].done:
                results.append(await env.step({"text": results[-1].observation["legal_moves"][-1]}))
            assert (await env.state()).keys() == {"episode_id", "step_count"}
            return results

    async def main():
        everyone = asyncio.Barrier(64)
        return await asyncio.gather(*(play(deal, everyone) for deal in range(64)))

    sessions = asyncio.run(main())
    for (*asked, last), match in zip(sessions, export(run), strict=True):
        seat = match["seats"].index("client")
        own = [[turn["prompt"]] for turn in match["turns"] if turn["seat"] == seat]
        assert [[m["content"] for m in each.observation["messages"]] for each in asked] == own
        assert (last.reward, last.observation["messages"]) == (match["returns"][seat], [])
    assert arena.leaderboard(run)["games"]["leduc_poker"][0]["matches"] == 64
    asyncio.run(runpy.run_path(ROOT / "examples/openenv_client.py")["main"](url, 2))
    assert len(export(run)) == 66


def test_mistakes_get_clear_errors(served):
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    url, _ = served
    with openenv.GenericEnvClient(base_url=url).sync() as env:
        with pytest.raises(RuntimeError, match="call reset"):
            env.step({"text": "bet"})
        with pytest.raises(RuntimeError, match="seats 0 to 1"):
            env.reset(seat=2)
        env.reset(seat=0)
        with pytest.raises(RuntimeError, match="at most 262,144 characters"):
            env.step({"text": "x" * 300_000})
        refused = env.step({"text": "<answer>castle</answer>"})
        assert "'castle' is not exactly one of" in refused.observation["error"]
        ended = env.step({"text": "<answer>castle</answer>"})
        assert (ended.done, ended.reward, ended.observation["outcome"]) == (True, -13, "forfeit")
    with connect(f"ws{url[4:]}/ws?session_id=nobody") as socket:
        assert "Unknown session" in json.loads(socket.recv())["data"]["message"]
    with pytest.raises(InvalidStatus):
        connect(f"ws{url[4:]}/ws", origin="https://example.org")


def test_an_abandoned_session_expires():
    from websockets.sync.client import connect

    with serving("--idle-seconds", "0.2") as url, connect(f"ws{url[4:]}/ws") as socket:
        assert "expired" in json.loads(socket.recv(timeout=30))["data"]["message"]
        assert list(socket) == []
