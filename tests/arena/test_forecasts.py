"""A dry run on a run that has begun prices what is left of it."""

import re

import pytest

import arena
import selfplay
from arena.measures.diagnosis import plan as diagnosis
from arena.measures.diagnosis.forecast import forecast_diagnosis
from games import Stopped
from tests import coachable_model
from tests.mock_server import error, legal_move
from tests.support import cli, export, flags

PRICED = "price_in=1000,price_out=1000,concurrency=1,max_retries=0"


def foreseen(*arguments, command="arena"):
    """The matches and the cost."""
    printed = cli(*arguments, "--dry-run", command=command).stdout
    cost = re.search(r"Estimated cost of [\w ]+: (\d+\.\d+)", printed)
    return int(re.search(r"(\d+) matches", printed)[1]), cost and float(cost[1])


def test_a_tournament(server, tmp_path):
    field = [server.spec(PRICED), "random"]
    given = ["tournament", "--game", "kuhn_poker", "--out", tmp_path, "--deals", 10]
    turned = [*given, *flags("agent", *reversed(field))]
    whole, price = foreseen(*turned)
    arena.tournament("kuhn_poker", field, tmp_path, deals=4)
    assert (whole, *foreseen(*turned)) == pytest.approx((20, 12, 0.6 * price), rel=0.05)
    assert foreseen(*turned, "--deals", 3) == (0, 0)
    assert foreseen("tournament", "--out", tmp_path, "--trust-all", "--agent", "nash")[0] == 16


@pytest.mark.parametrize(("said", "left"), [("on fire", 4), ("context length", 0)])
def test_void_matches_count_if_they_would_be_played_again(server, tmp_path, said, left):
    server.respond = lambda _: error(500, said)
    arena.tournament("kuhn_poker", [server.spec(PRICED), "random"], tmp_path, deals=2)
    given = ["tournament", "--out", tmp_path, "--trust-all"]
    assert (foreseen(*given)[0], foreseen(*given, "--retry-void")[0]) == (left, 4)


def test_an_adaptive_schedule_that_has_settled(tmp_path):
    field = ["minimax", "random"]
    played = arena.tournament(
        "tic_tac_toe", field, tmp_path, deals=400, schedule="adaptive"
    ).planned
    assert foreseen("tournament", "--out", tmp_path)[0] == 0
    assert foreseen("tournament", "--out", tmp_path, "--schedule", "field")[0] == 800 - played > 0


def test_an_evolution(server, tmp_path):
    server.respond = coachable_model.respond
    agent, sizes = server.spec(PRICED), {"generations": 2, "population": 3, "deals": 3}

    def evolve(**limits):
        selfplay.evolve(
            "kuhn_poker", agent, tmp_path, opponent="random", final_deals=2, **sizes, **limits
        )

    given = ["evolve", "--game", "kuhn_poker", "--agent", agent, "--opponent", "random"]
    given += [part for key, n in sizes.items() for part in (f"--{key}", n)]
    given += ["--final-deals", 2, "--out", tmp_path]
    whole, price = foreseen(*given, command="selfplay")
    with pytest.raises(Stopped):
        evolve(max_tokens=110 * 40)
    left, rest = foreseen(*given, command="selfplay")
    assert (whole, left) == (44, 44 - len(export(tmp_path)))
    assert 0 < rest < 0.55 * price
    evolve()
    assert foreseen(*given, command="selfplay") == (0, 0)


def test_a_diagnosis(server, tmp_path):
    def left():
        expected = forecast_diagnosis(diagnosis.make_plan(*job, None, {"deals": 2}), tmp_path)
        return sum(n for *_, n in expected.tables), sum(s.cost for s in expected.spending.values())

    server.respond, job = legal_move, ("kuhn_poker", server.spec(PRICED))
    whole, price = left()
    arena.diagnose(*job, tmp_path, deals=2, max_tokens=110 * 30)
    (matches, rest), stored = left(), len(export(tmp_path))
    assert 0 < rest < price / 2
    arena.diagnose(*job, tmp_path, deals=2)
    assert whole > matches == len(export(tmp_path)) - stored
    assert left() == (0, 0)
