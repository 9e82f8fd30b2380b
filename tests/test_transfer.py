import json

import pytest
import transformers

import agents
import selfplay
from games import InputError
from selfplay.questions import Question, read_questions
from tests.support import cli, first_decision
from tests.test_learning import QUICK

ROWS = [
    {"question": "Two and two?", "answer": "2 + 2 = <<2+2=4>>4\n#### 4"},
    {"problem": "Half of one?", "solution": "Easy.", "answer": "\\frac{1}{2}"},
    {"question": "Which is even?", "options": ["A)3", "B)4"], "correct": "B"},
    {"question": "Which is odd?", "choices": ["3", "4"], "answer": 0},
]
QUESTIONS = [
    Question("Two and two?", (), "4"),
    Question("Half of one?", (), "\\frac{1}{2}"),
    Question("Which is even?", ("3", "4"), "B"),
    Question("Which is odd?", ("3", "4"), "A"),
]


@pytest.fixture(scope="module")
def run(tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    selfplay.train("tiny_hanabi", out, **QUICK, model=tiny_model, held_out="kuhn_poker")
    return out


@pytest.fixture
def file(tmp_path):
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, ROWS)) + "\n\n")
    return tmp_path / "q.jsonl"


def test_the_four_formats_and_a_spreadsheet(file, tmp_path):
    sheet = "\ufeffQuestion;A;B;Answer\r\nTwo and two?;;;4\r\n;;;\r\nWhich is even?;3;4;b\r\n"
    (tmp_path / "q.csv").write_bytes(sheet.encode())
    assert read_questions(file) == QUESTIONS
    assert read_questions(tmp_path / "q.csv") == QUESTIONS[::2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "line 2"),
        ('{"question": "?"}', "an answer"),
        ('{"question": "?", "choices": ["x"], "answer": 1}', "no choice"),
    ],
)
def test_a_bad_line_is_named(file, line, cause):
    file.write_text(f"{json.dumps(ROWS[0])}\n{line}")
    with pytest.raises(InputError, match=cause):
        read_questions(file)


@pytest.mark.parametrize(
    ("number", "reply", "right"),
    [
        (0, "So it is \\boxed{4.0}", True),
        (0, "<think>\\boxed{4}</think>\\boxed{5}", False),
        (1, "\\boxed{0.5}", True),
        (2, "Not A. \\boxed{B}", True),
        (3, "A tricky one.", False),
    ],
)
def test_grading(number, reply, right):
    assert QUESTIONS[number].is_answered_by(reply) == right


def test_transfer_reports_paired_differences(run, file):
    arguments = [
        "--game",
        "tiny_hanabi",
        "--opponent",
        f"hf:{run}",
        "--questions",
        file,
        "--answer-tokens",
        4,
        "--json",
    ]
    game, questions = json.loads(cli("transfer", run, *arguments, command="selfplay").stdout)
    assert 0 < game["interval"][0] < game["trained"] - game["base"] < game["interval"][1]
    assert (game["pairs"], questions["pairs"], questions["interval"]) == (100, 4, None)
    assert "kuhn_poker" in cli("transfer", run, "--deals", 6, command="selfplay").stdout
    (same,) = selfplay.transfer(run / "checkpoints/step-0", deals=30)
    assert same.base == same.trained


def test_an_exported_model_needs_no_peft_and_plays_the_same(run, tmp_path):
    assert cli("export", run, "--out", tmp_path, command="selfplay").exit_code == 0
    assert not (tmp_path / "adapter_config.json").exists()
    assert (
        type(transformers.AutoModelForCausalLM.from_pretrained(tmp_path)).__name__
        == "LlamaForCausalLM"
    )
    merged, adapted = (
        agents.make(f"hf:{folder}").act([first_decision("tiny_hanabi")])[0]
        for folder in (tmp_path, run)
    )
    assert merged.probabilities == pytest.approx(adapted.probabilities, abs=0.02)
    assert cli("export", run, "--out", tmp_path, command="selfplay").exit_code == 2
