from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import arena
import games
from agents import Attempt, Reply, parse_move
from agents.prompts.messages import reply_messages
from agents.replies.thinking import split_speech
from arena.engine.judging import Verdict, judge
from tests.support import Bot, first_decision, self_play

POKER = ["fold", "call", "raise"]
KUHN = ["check", "bet"]
COLUMNS = list("1234567")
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
        # Brackets also quote, index and list.
        (POKER, "They opened with [raise], and I fold.", None),
        (POKER, "You played [raise], so I fold.", None),
        (POKER, "You played [raise]", None),
        (POKER, "You play [raise].", None),
        (POKER, "I am worried about [raise]", None),
        (POKER, "After [raise] the pot is 6.", None),
        (POKER, "Player 2: [raise]", None),
        (POKER, "Options:\n[fold]\n[call]\n[raise]", None),
        (POKER, "I have [fold], [call], [raise]", None),
        (POKER, "You played [raise], so I play [fold].", "fold"),
        (POKER, "[raise]\nThat was too much.\n[call]", "call"),
        (POKER, "The odds are good. [call]", "call"),
        (POKER, "The odds are good [call]", "call"),
        (POKER, "A pair is strong [1]. I raise.", "raise"),
        (COLUMNS, "grid[2] is free. I play 4.", "4"),
        (COLUMNS, "<answer>4</answer> as grid[0][2] is taken", "4"),
        (COLUMNS, "I play grid[2]", None),
        # An answer can be taken back.
        (POKER, "Answer: call\nWait, that is wrong. I fold.", None),
        (POKER, "Answer: call\nWait, that is wrong.", None),
        (POKER, "Answer: call. Scratch that.", None),
        (POKER, "Answer: call\nI can't afford it, so I fold.", None),
        (POKER, "<answer>call</answer> Actually, folding saves a chip.", None),
        (POKER, "<answer>call</answer> But fold is better.", None),
        (POKER, "\\boxed{call}\nI'd rather fold.", None),
        (POKER, '{"move": "call"}\nfold', None),
        (POKER, "[call]\nHmm, no. I should fold.", None),
        (POKER, "Answer: call\nHmm, that loses. Folding is right.", None),
        (POKER, "Answer: call\nAll things considered, fold.", None),
        (POKER, "Next round I will raise.", None),
        (POKER, "I call. Oops, I misread the board.", None),
        (POKER, "Answer: call\nWait, that is wrong.\nAnswer: fold", "fold"),
        (POKER, "<answer>call</answer> If they bet again, I fold.", "call"),
        (POKER, "<answer>call</answer> I call, since a raise gains nothing.", "call"),
        (POKER, "<answer>call</answer> Now I wait for the flop. No need to raise.", "call"),
        (COLUMNS, "<answer>4</answer>\n1. It is central.\n2. I need 3 more.", "4"),
        # A move's name is also an everyday word, a list's number or another's move.
        (KUHN, "Let's check what happened so far.", None),
        (KUHN, "Let's check. The pot is 2.", None),
        (KUHN, "I will check how many chips are left.", None),
        (KUHN, "First I check: the pot is 2.", None),
        (KUHN, "I'll check to see who leads.", None),
        (KUHN, "I bet you hold the king.", None),
        (KUHN, "You played: bet", None),
        (KUHN, "Last move: bet", None),
        (COLUMNS, "1. The centre is strong.", None),
        (COLUMNS, "You can play 4.", None),
        (KUHN, "Since you passed, I bet.", "bet"),
        (KUHN, "I'll **check** this time.", "check"),
        (KUHN, "Check. A jack wins nothing.", "check"),
        (KUHN, "Respuesta: bet", "bet"),
        (KUHN, "The correct answer is bet.", "bet"),
        (COLUMNS, "I play 4 to block.", "4"),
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
    ending = "</think></say>" if piece == "<think>" else "</say>"
    assert parse_move(f"{piece * 50_000}{ending}\n<answer>fold</answer>", POKER) == "fold"


@pytest.mark.parametrize("piece", ["fold ", "[x] y ", ". ", "\n", "I ", "*"])
def test_long_text_after_an_answer_or_without_one_is_read(piece):
    assert parse_move(f"<answer>call</answer> and {piece * 20_000} it", POKER) == "call"
    assert parse_move(f"and {piece * 20_000} it", POKER) is None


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


THINKING = [
    ("<think>\n", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
DRAFT, FINAL = "<say>I bluff</say><answer>bet</answer>", "<say>Hello</say>check"
TALKING = replace(first_decision("kuhn_poker"), talk=True)


@pytest.mark.parametrize(("opening", "closing"), THINKING)
@pytest.mark.parametrize("opened_by", ["the model", "the template"])
def test_every_kind_of_thinking_is_private(opening, closing, opened_by):
    def verdict(text):
        if opened_by == "the model":
            return judge(Reply(text=opening + text, prompt="Your turn."), TALKING)
        return judge(Reply(text=text, prompt=f"Your turn.\nassistant\n{opening}"), TALKING)

    assert verdict(DRAFT + closing + FINAL) == Verdict("check", "Hello")
    for unanswered in (verdict(DRAFT), verdict(DRAFT + closing)):
        assert (unanswered.move, unanswered.message) == (None, None)
        assert unanswered.problem


def test_channels_are_private_where_a_server_dropped_their_tags():
    assert judge(Reply(text=f"analysis{DRAFT}assistantfinal{FINAL}"), TALKING).move == "check"


@pytest.mark.parametrize(
    "prompt",
    [
        "assistant\n<think>\n\n</think>\n\n",
        "model\n<|channel>thought\n<channel|>",
        "Reason after <think>.\nassistant\n",
        "<|start|>assistant",
    ],
)
def test_a_prompt_that_leaves_no_thinking_open_hides_nothing(prompt):
    assert judge(Reply(text=FINAL, prompt=prompt), TALKING) == Verdict("check", "Hello")


def test_thinking_that_the_template_opened_and_nothing_closed_forfeits():
    bot = Bot(lambda _: Reply(text="<answer>bet</answer>", prompt="assistant\n<think>\n"))
    match = arena.play("kuhn_poker", [bot, "random"])
    assert (match.outcome, match.turns[0].move) == ("forfeit", None)
    assert "all thinking" in match.reason


@pytest.mark.parametrize(
    ("text", "sent_back"),
    [
        ("<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>all in", "all in"),
        ("<|channel|>analysis<|message|>Hm, if", "(nothing)"),
        ("<|channel>thought\nHm.<channel|>all in", "all in"),
        ("<think>Hm.</think> all in\n", "<think>Hm.</think> all in\n"),
    ],
)
def test_a_retry_sends_no_channel_back(text, sent_back):
    decision = replace(TALKING, refused=(Attempt(Reply(text=text), "No such move."),))
    assert reply_messages(decision)[1] == {"role": "assistant", "content": sent_back}
