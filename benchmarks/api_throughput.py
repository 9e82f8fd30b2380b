"""A stored tournament against a mock server, beside the time that its latencies alone require."""

import multiprocessing
import time
from random import Random
from tempfile import TemporaryDirectory

import arena
from tests.mock_server import MockServer, Response, legal_move

AT_ONCE, LATENCY, SLOW_SHARE, DEALS = 64, 0.2, 0.05, 2000

rng, context = Random(0), multiprocessing.get_context("fork")
waited, requests = context.Value("d"), context.Value("i")


def respond(request: dict) -> Response:
    delay = LATENCY * (10 if rng.random() < SLOW_SHARE else 1)
    waited.value += delay
    requests.value += 1
    return legal_move(request, delay)


server = MockServer(respond)
context.Process(target=server.serve_forever, daemon=True).start()
with TemporaryDirectory() as out:
    started = time.perf_counter()
    agents = [server.spec(f"concurrency={AT_ONCE}"), "random"]
    assert arena.tournament("tic_tac_toe", agents, out, deals=DEALS).complete
    elapsed = time.perf_counter() - started
ideal = waited.value / AT_ONCE
print(f"{requests.value:,} requests in {elapsed:.1f} s; ideal {ideal:.1f} s; {ideal / elapsed:.0%}")
