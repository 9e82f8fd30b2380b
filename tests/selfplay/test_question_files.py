"""Question files and answers that could be misread."""

import json

import pytest

from games import InputError
from selfplay.evaluation.grading import grade
from selfplay.evaluation.questions import Question, read_questions

CITY = Question("France?", ("Paris", "Rome", "A and B", "Oslo"), "A")


def read(tmp_path, text):
    file = tmp_path / ("q.jsonl" if text.startswith("{") else "q.csv")
    file.write_text(text, encoding="utf-8")
    return [(question.text, question.answer) for question in read_questions(file)]


@pytest.mark.parametrize("form", ["\\boxed{%s}", "ANSWER: %s", "Answer: A.\nAnswer: %s", "%s"])
@pytest.mark.parametrize(
    "letters",
    [
        "A,B,C,D", "A, B and C", "A, B", "B, A", "a, b", "A/B", "A; C", "A & D", "(A)(B)", "A or B",
        "(A), (B)", "A (or B)", "A. B. C. D.", "A) Paris, B) Rome", "A, or maybe D", "A, A, B",
        "\\text{A}, \\text{B}", "**A**, **B** are right", "both A and D", "A: Paris or B: Rome",
    ],
)  # fmt: skip
def test_several_letters_are_no_answer(form, letters):
    assert grade([CITY], [form % letters]) == [False]


@pytest.mark.parametrize(
    ("answer", "reply", "right"),
    [
        ("A", "The answer is A. B, C and D are wrong.", True),
        ("A", "Answer: A, c.f. an atlas", True),
        ("A", "Answer: A, since B is in Italy", True),
        ("A", "Answer: A\n\nB) Rome is in Italy.", True),
        ("A", "The answer is A, a city on the Seine.", True),
        ("A", "\\boxed{A}\n\\boxed{A}", True),
        ("A", "\\boxed{B} \\boxed{A}", False),
        ("A", "\\boxed{B}; \\boxed{A}", False),
        ("A", "$\\boxed{B} \\text{ or } \\boxed{A}$", False),
        ("C", "\\boxed{C) A and B}", True),
    ],
)
def test_one_letter_among_others_that_are_only_mentioned(answer, reply, right):
    assert grade([Question(CITY.text, CITY.choices, answer)], [reply]) == [right]


@pytest.mark.parametrize(
    "reply",
    ["\\boxed{4, 5}", "\\boxed{5 or 4}", "\\boxed{5} \\boxed{4}", "The answer is 4 or 5.",
     "The answer is 5 or 4.", "ANSWER: 4, 5, 6", "Answer: 3, 5 and 4", "The answer is $5$ or $4$"],
)  # fmt: skip
def test_several_numbers_are_no_answer(reply):
    assert grade([Question("2 + 2?", (), "4")], [reply]) == [False]


@pytest.mark.parametrize(
    ("answer", "stated"), [("1, -2", "-2 and 1."), ("1080", "1,080."), ("4", "4, 2 more than two.")]
)
def test_a_stated_answer_may_have_commas(answer, stated):
    assert grade([Question("?", (), answer)], [f"The answer is {stated}"]) == [True]


@pytest.mark.parametrize("third", ['Is 5" long?', 'Double 5"'])
def test_a_quote_between_tabs_is_text(tmp_path, third):
    rows = [('"Go has how many letters?', "2"), ("One?", "1"), (third, "10")]
    assert read(tmp_path, "\n".join(map("\t".join, [("question", "answer"), *rows]))) == rows


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ('question\tanswer\n"Go" has?\t2', '"Go" has?'),
        ('question\tanswer\n"""Go""\nhas?"\t2', '"Go"\nhas?'),
        ('question,answer\n"Given a, b\nfind c",2', "Given a, b\nfind c"),
        ('question,answer\n"At (1,2)\nfind y" , 2', "At (1,2)\nfind y"),
        ('question,answer\nIs 5" long?,2', 'Is 5" long?'),
        ("question,answer\nTotal of 1 and 1?,2", "Total of 1 and 1?"),
    ],
)
def test_sound_quotes_are_read(tmp_path, text, question):
    assert read(tmp_path, text) == [(question, "2")]


@pytest.mark.parametrize(
    ("row", "answer"),
    [
        ({"choices": ["1", "2", "3", "4"], "answer": 2}, "C"),  # As in MMLU.
        ({"A": 0, "B": 1, "C": 2, "answer": 2}, "C"),
        ({"answer": "(2,100)"}, "(2,100)"),
        ({"answer": "\\text{#REF!}"}, "\\text{#REF!}"),
    ],
)
def test_an_answer_with_one_meaning_is_read(tmp_path, row, answer):
    assert read(tmp_path, json.dumps({"question": "Q", **row})) == [("Q", answer)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('question,answer\n"One?,1\nTwo?,2\n"Three, then?",3', 'line 2: .*begins with "'),
        ('question,answer\nOne?,"1\nTwo?,2', 'line 2: .*begins with "'),
        ('question,answer\n"One?,1\nHalf?,\\frac{1}{2}\nDouble 5",10', 'line 2: .*begins with "'),
        ('question,answer\n"Go" has?,2', 'line 2: .*begins with "'),
        ('question,answer\n"One?,1\n' + "Two?,2\n" * 20_000, "line 2: .*quote left open"),
        ("question,answer\nOne?,1\nTotal,9", "line 3: 'Total' sums up"),
        ("question;answer\nOne?;1\nGrand total:;9,5", "line 3: .* sums up"),
        ("question,answer\nOne?,#REF!", "line 2: #REF! is a spreadsheet's error"),
        ("question,answer\n#N/A,1", "spreadsheet's error"),
        ("question,A,B,answer\nOne?,1,#DIV/0!,A", "spreadsheet's error"),
        ("question,answer\nOne?,n/a", "missing answer"),
        ("question,answer\nLoss?,(7)", "line 2: .*may be negative"),
        ("question,answer\nLoss?,7.50-", "may be negative"),
        ('question,answer\nLoss?,"($1,200.50)"', "pair or a negative"),
        ("question;answer\nLoss?;(0,5)", "pair or a negative"),
        ("question,A,B,C,D,answer\nTwo?,1,2,3,4,2", "line 2: .*position or the text of choice B"),
        ('{"question": "Two?", "choices": [1, 2, 3], "answer": 2}', "text of choice B"),
        ('{"question": "Two?", "choices": ["1", "2", "3"], "answer": "2"}', "text of choice B"),
        ('{"question": ' + "[" * 100_000, "line 1: .*nested too deeply"),
        ("question,choices,answer\nDeep?," + "[" * 100_000 + ",A", "line 2: .*nested too deeply"),
    ],
    ids=lambda value: value[:50],
)
def test_what_could_be_misread_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
