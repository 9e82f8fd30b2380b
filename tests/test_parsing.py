import pytest
from hypothesis import given
from hypothesis import strategies as st

import games
from agents import parse_move
from agents.thinking import split_speech
from tests.support import self_play

POKER = ["fold", "call", "raise"]
CHESS = ["Bxc4", "bxc4", "Nf3", "O-O", "O-O-O", "e8=Q+", "e4"]
TEAMS = ["propose 1 2", "propose 1 3", "propose 1 10"]
FORMATS = [
    "{}",
    "<answer>{}</answer>",
    "<think>Hm, <answer>no</answer>.</think>\n<answer>\n{}\n</answer> It is done.",
    "So: \\boxed{{{}}}",
    "\\boxed{{\\text{{{}}}}}",
    "I have thought.\n**Final answer:** {}",
    "Move: `{}`.",
    '{{"why": "reasons", "action": "{}"}}',
    "I choose [{}]",
    "<say>I might play <answer>other</answer></say><answer>{}</answer>",
]


@pytest.mark.parametrize(
    ("legal", "reply", "move"),
    [
        (POKER, "RAISE!", "raise"),
        (POKER, "Maybe <answer>fold</answer>?</think>call", "call"),
        (POKER, "<think>so <answer>fold</answer> unless", None),
        (POKER, "<answer>call</answer><think>or else <answer>fold</answer>", "call"),
        (POKER, "<|channel|>analysis<|message|><answer>fold</answer>", None),
        (POKER, "<answer>fold</answer> No, wait. <answer>raise</answer>", "raise"),
        (POKER, "I would call. <answer>all in</answer>", None),
        (POKER, "<answer></answer> call", None),
        (POKER, "Answer: call, or perhaps raise", None),
        (POKER, "Answer: call. The pot odds are good.", "call"),
        (POKER, "Answer: call. On second thought, fold.", None),
        (POKER, "The final answer is: fold", "fold"),
        (POKER, "Their last move: raise. That worries me.", None),
        (POKER, "I play [call] and not [raise]", None),
        (POKER, "I think I will call here.", "call"),
        (POKER, "I don't want to fold.", None),
        (POKER, "To raise would be a mistake.", None),
        (POKER, "Should I call?", None),
        (POKER, "My opponent will fold.", None),
        (POKER, "A recall of the folder.", None),
        (POKER, "<say>I fold</say>", None),
        (POKER, "<say>I fold", None),
        (POKER, "<answer>call</answer> [end of turn]", "call"),
        (POKER, "<answer>call</answer> The other is [fold].", None),
        (POKER, "[raise] would be a mistake here.", None),
        (POKER, "<answer>\\boxed{call}</answer>, between <answer> and </answer>", "call"),
        (POKER, "Too weak to call.", None),
        (POKER, "I will not\ncall", None),
        (POKER, "I raise the question of the odds.", None),
        (["1", "4"], "I want to make 4 in a row.", None),
        (["1", "4"], "I play in column 4.", "4"),
        (["1", "4"], '{"move": "4", "threats": [1]}', None),
        (["Nf3", "f3"], "Knight to f3", None),
        (["Bxc4", "e4"], "<answer>bxc4</answer>", None),
        (TEAMS, "<answer>propose Player 1 and Player 3</answer>", "propose 1 3"),
        (CHESS, "<answer>bxc4</answer>", "bxc4"),
        (CHESS, "<answer>BXC4</answer>", None),
        (CHESS, "<answer>12... nf3!?</answer>", "Nf3"),
        (CHESS, "<answer>e8Q</answer>", "e8=Q+"),
        (CHESS, "<answer>0-0</answer>", "O-O"),
        (CHESS, "<answer>O-O", None),
        (CHESS, "I castle with O-O-O now", "O-O-O"),
        (CHESS, "I take with Nxe4", None),
        (TEAMS, "<answer>Propose 1, 3</answer>", "propose 1 3"),
        (TEAMS, "I propose 1 2 3 today", None),
        (TEAMS, "I propose 1 2 and 3", None),
        (TEAMS, "I propose 1 10.", "propose 1 10"),
        (["1", "2"], "<answer>-1</answer>", None),
        (["1", "2"], "<answer>1.2</answer>", None),
        (["1", "2"], "The odds are 1.5 here", None),
    ],
)
def test_cases(legal, reply, move):
    assert parse_move(reply, legal) == move


@pytest.mark.parametrize("game", games.names())
def test_every_legal_move_parses_back_from_every_format(game):
    positions = {
        turn.legal_moves for match in self_play(game, deals=3) for turn in match.turns[:80]
    }
    for legal in positions:
        for move in legal:
            assert [parse_move(form.format(move), legal) for form in FORMATS] == [move] * len(
                FORMATS
            )


PIECES = [
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "<say>",
    "</say>",
    "[",
    "]",
    "\n",
    " ",
    "Move:",
]


@given(st.lists(st.sampled_from([*PIECES, *POKER, "\\boxed{", "}", '"']) | st.text(max_size=3)))
def test_any_text_gives_a_named_move_or_none(pieces):
    reply = "".join(pieces)
    move = parse_move(reply, POKER)
    assert move is None or move in reply.casefold()
    assert parse_move(f"{reply}</think></think></say><answer>call</answer>", POKER) == "call"


@pytest.mark.parametrize("piece", [*PIECES, "\\boxed{", "call ", '"move": "', "*", "my "])
def test_long_repetitive_replies_are_read(piece):
    """Quadratic work on these would not finish."""
    assert parse_move(piece * 50_000 + "</say>\n<answer>fold</answer>", POKER) in ("fold", None)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("I am the wolf. <say>Hello</say> Ha.", "Hello"),
        ("<say>draft</say> better: <say>final</say>", "final"),
        ("I must use <say> tags. I am the wolf. <say>Hello</say>", "Hello"),
        ("<think><say>secret</say></think>", None),
        ("<say>secret</say></think>", None),
        ("<say>a<think>secret</think>b</say>", "a\nb"),
        ("<say>draft</say><say>cut of", None),
        ("I must use <say> tags. I am the wolf. Message: hello</say>", None),
        ("<say>Hello</say> I put it between <say> and </say>.", "Hello"),
        ("<think><analysis>x</analysis> <say>secret</say>", None),
        ("<seed:think><say>secret</say></seed:think>", None),
        ("<say> </say>", ""),
        ("Hello", None),
    ],
)
def test_the_message_is_the_last_one_outside_thinking(reply, message):
    assert split_speech(reply)[0] == message
