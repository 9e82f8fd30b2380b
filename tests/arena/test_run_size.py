"""A run grows in step with its turns, and one that was cut short is refused."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arena
from agents import Reply, Usage
from agents.prompts.options import PromptOptions
from agents.prompts.prompter import Prompter
from arena.store import RunWriter
from arena.store.differences import difference, restored
from games import InputError
from tests.support import KUHN, ROOT, cli


class Chatting:
    """A paid agent that records its chat as a model does, under a heading that always changes."""

    def __init__(self):
        self.prompter, self.sent = Prompter(PromptOptions(history="chat")), {}

    def act(self, decisions):
        return [self.reply(decision) for decision in decisions]

    def reply(self, decision):
        conversation = self.prompter.conversation(decision)
        reply = Reply(
            text=f'"\u00e9\\ <answer>{decision.rng.choice(decision.legal_moves)}</answer>',
            prompt=f"Turn {len(decision.earlier)}\n{conversation.as_text()}",
            messages=conversation.recorded(),
            usage=Usage(1, 1),
        )
        self.sent.setdefault(decision.match_id, []).append(reply)
        return reply


def test_a_chat_takes_linear_room_and_reads_back_whole(tmp_path):
    def size(throws):
        agent, out = Chatting(), tmp_path / str(throws)
        arena.tournament(f"rock_paper_scissors,throws={throws}", [agent, "random"], out, deals=1)
        with arena.open_run(out) as run:
            for match in run.matches():
                own = [t.reply for t in match.turns if match.seats[t.seat] == "Chatting"]
                assert own == agent.sent[match.id]
        return (out / "run.db").stat().st_size

    empty, short, long = map(size, (1, 30, 120))
    assert long - empty < 5 * (short - empty)
    assert long < 600_000


@settings(max_examples=30, deadline=None)
@given(*[st.lists(st.sampled_from(["a", "ab" * 30, "b" * 100, "\n", "xyz" * 20]))] * 2)
def test_a_difference_restores_its_text(earlier, text):
    earlier, text = "".join(earlier), "".join(text)
    assert restored(earlier, difference(earlier, text)) == text


def cut(file, count):
    file.write_bytes(file.read_bytes()[:-count])
    return file.read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "arena tournament --out run",
        "arena tournament --out run --game kuhn_poker --agent nash --agent random",
        "arena export run",
        "arena leaderboard run",
        "arena analyse run",
        "arena replay run 0",
        "arena report run --out report",
        "selfplay evolve --out run",
        "selfplay train --out run",
        "selfplay train RECIPE --out run",
        "selfplay transfer run/checkpoints/step-2",
    ],
)
def test_every_command_refuses_a_run_that_was_cut(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = "stopped-ppo" if "selfplay" in command else "tournament"
    shutil.copytree(ROOT / "tests/stored/format-1" / stored, "run")
    left = cut(Path("run/run.db"), 100)
    program, *words = (KUHN if word == "RECIPE" else word for word in command.split())
    result = cli(*words, command=program)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "run.db is damaged" in result.stderr
    assert Path("run/run.db").read_bytes() == left


@pytest.mark.parametrize("count", [1, 4096, 10**9])
def test_a_cut_of_any_length_is_refused(count, tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/format-1/tournament", tmp_path / "run")
    cut(run / "run.db", count)
    for opening in (arena.open_run, RunWriter):
        with pytest.raises(InputError, match=r"damaged|malformed|no records"):
            opening(run)


def test_part_of_a_page_that_the_log_has_whole_is_no_damage(tmp_path):
    with RunWriter(tmp_path / "run") as run:
        run.add_artefact("long", 0, "x" * 9000)
        killed = shutil.copytree(run.folder, tmp_path / "killed")
    with (killed / "run.db").open("ab") as file:  # As a disk that fills up leaves it.
        file.write(bytes(100))
    with arena.open_run(killed) as run:
        assert run.artefacts("long") == {0: "x" * 9000}
