import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers

import agents
import selfplay
from agents.local.replying import ReplyingAgent
from games import InputError
from selfplay.evaluation.grading import grade
from selfplay.evaluation.questions import Question, read_questions
from tests.selfplay.test_learning import QUICK
from tests.support import TINY_HANABI, cli, first_decision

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
    selfplay.train(TINY_HANABI, out, **QUICK, model=tiny_model, held_out="kuhn_poker")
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
        ("{oops", "line 2: each line must be one JSON object"),
        ('{"question": "?", "answer": NaN}', "an answer"),
        ('{"question": "?", "answer": ["Paris"]}', "one text or number"),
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
        (0, "$\\boxed{5}$. Wait, I miscounted. It is $\\boxed{4}$.", True),
        (0, "The final answer is $\\boxed{4}$. No:\n\\boxed{5}", False),
        (0, "\\boxed{5}. Wait, that is wrong. The answer is 4.", True),
        (0, "\\boxed{4}. Wait, let me check 2 + 2 and 3. Yes.", True),
        (0, "\\boxed{5} or \\boxed{4}", False),
        (0, "\\boxed{4}, in \\boxed{} as asked", True),
        (0, "The answer is 4.", True),
        (2, "\\boxed{B) 4}", True),
        (2, "\\boxed{\\textbf{(B)}\\ 4}", True),
        (2, "\\boxed{4}", True),
        (2, "\\boxed{\\text{B } 4}", True),
        (2, "The answer is B. This answer is certain.", True),
        (2, "\\boxed{A} No, wait. \\boxed{B}. Actually, that was easy.", True),
        (2, "The correct answer is B.", True),
        (2, "A is odd.\n**Answer:** (B) 4", True),
        (2, "So the correct option is **B** because 4 is even.", True),
        (2, "3 is odd.\nB) 4", True),
        (2, "<answer>B</answer>", True),
        (2, "\\boxed{A) 3}", False),
        (2, "\\boxed{B) or A)}", False),
        (2, "\\boxed{B}, \\boxed{A}", False),
        (2, "The answer is B or A.", False),
        (3, "The answer is a matter of taste.", False),
    ],
)
def test_grading(number, reply, right):
    assert grade([QUESTIONS[number]], [reply]) == [right]


def read(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return read_questions(folder / name)


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("0.00001", ["0.00001", "10^{-5}", "1e-5", "1 \\times 10^{-5}"], ["0.0000104", "0"]),
        ("2e-9", ["0.000000002"], ["0.000000003"]),
        ("1e21", ["10^{21}"], ["21"]),
        ('"#### 1,080"', ["1080", "1,080", "\\$1,080"], ["1.08"]),
        ('"\u22123"', ["-3"], ["3"]),
        ('"\uff11\uff12.0"', ["12"], ["1"]),
        ('"1,234.5"', ["1234.5"], ["234.5"]),
        ('"12 000"', ["12000", "12,000", "12\\,000", "12{,}000"], ["12", "0"]),
        ("Infinity", ["\\infty"], ["0"]),
        ('"$18"', ["18"], ["19"]),
        ('"1, -2"', ["-2, 1", "1}$ and $\\boxed{-2"], ["1"]),
        ('"New York"', ["\\text{New York}"], ["\\text{Paris}"]),
        ("true", ["True", "\\text{true}"], ["False"]),
    ],
)
def test_an_answer_counts_however_it_is_written(tmp_path, answer, right, wrong):
    (question,) = read(tmp_path, "q.jsonl", f'{{"question": "?", "answer": {answer}}}')
    replies = [f"$\\boxed{{{given}}}$" for given in right + wrong]
    assert grade([question] * len(replies), replies) == [True] * len(right) + [False] * len(wrong)


CITIES = Question("France?", ("Rome", "Bern", "Paris", "Oslo"), "C")
WITH_A_GAP = Question("France?", ("Rome", "", "Paris", "Oslo"), "C")


@pytest.mark.parametrize(
    ("table", "question"),
    [
        ("question;answer\nHalf?;0,5", Question("Half?", (), "0.5")),
        ("question;answer\nMuch?;-1.234,5", Question("Much?", (), "-1234.5")),
        ("question\tanswer\nLittle?\t1,5E-05", Question("Little?", (), "0.000015")),
        ("question;answer\nPoint?;1.234", Question("Point?", (), "1.234")),
        ('question,answer\nMany?,"1,080"', Question("Many?", (), "1,080")),
        ("question,A,B,C,D,answer\nFrance?,Rome,,Paris,Oslo,C", WITH_A_GAP),
        ('question,choices,answer\nFrance?,"[""Rome"",null,""Paris"",""Oslo""]",2', WITH_A_GAP),
        (
            "question,option_a,option_b,option_c,option_d,answer\nFrance?,Rome,Bern,Paris,Oslo,C",
            CITIES,
        ),
        (
            "question,Choice 1,Choice 2,Choice 3,Choice 4,answer\nFrance?,Rome,Bern,Paris,Oslo,c)",
            CITIES,
        ),
        ("Capitals\n\nquestion,A,B,C,D,answer\nFrance?,Rome,Bern,Paris,Oslo,C", CITIES),
        ("France?,Rome,Bern,Paris,Oslo,C\n", CITIES),
        ("France?;Rome;Bern;Paris;Oslo;C;\n", CITIES),
        ("question,A,B,C,D,answer\nFrance?,Rome,Bern,Paris,Oslo,2.0", CITIES),
        (
            '"a;b;c;d;e;f;g\nh?",1,2,3,None,D',
            Question("a;b;c;d;e;f;g\nh?", ("1", "2", "3", "None"), "D"),
        ),
    ],
)
def test_tables(tmp_path, table, question):
    assert read(tmp_path, "q.csv", table) == [question]


def test_the_choices_after_an_empty_one_keep_their_letters():
    assert "\nA) Rome\nC) Paris\nD) Oslo\n" in WITH_A_GAP.prompt
    assert grade([WITH_A_GAP] * 2, ["\\boxed{C}", "\\boxed{B}"]) == [True, False]


def test_choices_may_be_listed_in_the_question_itself():
    question = Question("Even?\nA) 3\nB) 12", (), "B")
    assert grade([question] * 2, ["\\boxed{B) 12}", "\\boxed{A) 3}"]) == [True, False]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("question;answer\n\nMany?;1,080", "line 3: .*decimal or in the thousands"),
        ("question;answer\nMany?;1.080\nHalf?;0,5", "line 2: .*decimal or in the thousands"),
        ('question,answer\nHalf?,"0,5"', "one number or two"),
        ("question,answer\nHalf?,0,5", "more cells"),
        ("question,answer,Answer\nHalf?,1,2", "two columns are named 'answer'"),
        ('question,choices,answer\nFrance?,"Rome,,Paris,Oslo",C', "no JSON list"),
        ("question,A,B,C,answer\nFrance?,Rome,,Oslo,B", "choice B, which is empty"),
        ("question,option1,option2,answer\nFrance?,Paris,Oslo,1", "from 0 or 1"),
        ("question,first,second,answer\nFrance?,Rome,Paris,B", "no choices .* first, second"),
        ("Half?,0.5", "needs a header"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "q.csv", table)


def test_transfer_grades_outside_the_main_thread(run, file, monkeypatch):
    def write(_, conversations, rngs):
        # The second never closes the thinking that its prompt opened.
        texts = ["Hm.</think>\\boxed{4.0}", "\\boxed{0.5}", "</think>\\boxed{B}", "</think>B"]
        return [agents.Reply(text=text, prompt="assistant\n<think>\n") for text in texts]

    monkeypatch.setattr(ReplyingAgent, "write", write)
    with ThreadPoolExecutor(1) as pool:
        (found,) = pool.submit(selfplay.transfer, run, questions=[file]).result()
    assert (found.base, found.trained) == (0.5, 0.5)


def test_an_endless_comparison_ends_outside_the_main_thread_too():
    replies = ["\\boxed{9^{9^{9^{9^9}}}}", "\\boxed{2^2}"]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(grade, QUESTIONS[:1] * 2, replies).result() == [False, True]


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
