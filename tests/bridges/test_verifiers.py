import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import arena
from tests.mock_server import legal_move
from tests.support import ROOT, export, search_path

needs_verifiers = pytest.mark.skipif(not find_spec("verifiers"), reason="needs the extra verifiers")


def evaluate(folder, url, model, game, *flags):
    """verifiers' own command. Returns its traces, and the matches that the run has."""
    command = [Path(sys.executable).with_name("vf-eval"), "arena_games", "--no-push", "--no-rich"]
    command += ["--env.taskset.game", game, "--env.out", folder / "run", "-o", folder / "outputs"]
    command += ["-m", model, "--client.base-url", url, "--client.api-key-var", "LOCAL_KEY", *flags]
    env = {**os.environ, "PYTHONPATH": search_path(ROOT / "examples")}
    env |= {"LOCAL_KEY": "none", "HOME": folder}
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    (file,) = folder.rglob("traces.jsonl")
    episodes = [json.loads(line) for line in file.read_text().splitlines()]
    assert not [episode["errors"] for episode in episodes if episode.get("errors")]
    return [trace for episode in episodes for trace in episode["traces"]], export(folder / "run")


@needs_verifiers
def test_each_seat_is_an_agent_with_our_prompts_and_its_own_return(tmp_path, server):
    def respond(request):
        response = legal_move(request)
        response.body |= {"id": "1", "created": 0, "model": "model", "object": "chat.completion"}
        response.body["usage"]["total_tokens"] = 110
        (choice,) = response.body["choices"]
        choice |= {"index": 0, "message": choice["message"] | {"role": "assistant"}}
        return response

    server.respond, url = respond, f"http://127.0.0.1:{server.server_port}/v1"
    traces, (match,) = evaluate(tmp_path, url, "model", "avalon,talk=false", "-n", "1")
    assert match["outcome"] == "finished"
    paid = {
        t["agent"]["name"]: (t["info"]["role"], t["rewards"]["return"]["score"]) for t in traces
    }
    expected = enumerate(zip(match["roles"], match["returns"], strict=True))
    assert paid == {f"seat{seat}": pair for seat, pair in expected}
    sent = [[message["content"] for message in r["messages"]] for r in server.requests]
    assert sent == [[turn["prompt"]] for turn in match["turns"]]
    assert arena.leaderboard(tmp_path / "run")["games"]["avalon,talk=false"][0]["tokens"] > 0
