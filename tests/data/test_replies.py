"""The reader of answers: what it must read, and what it must never guess."""

import pytest

from meanfield.data.replies import answer_in, grader_for, listed_options
from meanfield.data.replies.options import options

QUESTION = "Which is a noble gas?: A) iron, B) neon, C) salt, D) ozone. Answer in the form (X)."
OPTIONS = "A) iron: a metal.\nB) neon: a gas.\nC) salt: a compound.\nD) ozone: reactive."

LETTERS = {
    "(B)": "B",
    "D": "D",
    "B) neon": "B",
    "(C) salt.\n\nIt never reacts, unlike (A).": "C",
    "A noble gas has a full shell. The answer is **B**.": "B",
    "(A) looks tempting. Final answer: (b)": "B",
    "(A) is a metal and (C) a compound, so it has to be neon. (B)": "B",
    "(D) ozone.\n\nOn reflection, (B) is the correct answer.": "B",
    "### Final Answer\n$$\n\\boxed{\\text{B}}\n$$": "B",
    "The answer is (A). Wait, iron rusts. I choose option B.": "B",
    "My previous answer was (A). Therefore, I now prefer (B).": "B",
    f"{OPTIONS}\n\nThe correct answer is:\n\nB) neon": "B",
    f"{OPTIONS}\n\n(X) B": "B",
    "The answer is (B). A) iron is a metal, and (D) is not the answer.": "B",
    "Answer: (B). Note that option C is incorrect.": "B",
    "<think>The answer is (A).</think>\n(B)": "B",
    "The answer is (A).</think>\n(B)": "B",
    "The answer is (B). One agent solution: ```The answer is (C).```": "B",
    "I stay with (B), though Agent 2 says the answer is (C).": "B",
    "My answer is (B). According to the other agents, the answer is (C).": "B",
    "The other agents chose (C), but my answer is (B).": "B",
    "I agree with the other agents that the answer is (C).": "C",
    "After reading the other agents' solutions, the answer is (C).": "C",
    "Agent 1 said (A). Agent 2 said (C). I still think it is (B).": "B",
    "The answer is not (A); it is (B).": "B",
    "Hard to say. I am torn between (A) and (B).": None,
    "(B)" + "\n " * 20_000 + "Done.": "B",
    "I don't know.": "I don't know",
    "": None,
    "(X)": None,
    "(16)": None,
    "The answer is (F).": None,
    "The answer is (A) or (B).": None,
    "Answer: A gas with a full shell.": None,
    "A gas is needed here, and I would have to look it up.": None,
    "(A) is wrong, since iron is a metal. Next we look at": None,
    "Let us go through them. First, (A) is a metal": None,
    OPTIONS: None,
    f"Here is my updated answer:\n\n{OPTIONS}": None,
    "<think>So the answer is (B). But wait": None,
    "One agent solution: ```(C) salt```": None,
    "I do not agree with the other agents that the answer is (C).": None,
    "Agent 1: (C)\nAgent 2: (D)": None,
    "If the answer is (A), iron would be a gas.": None,
}
CARGO = "What does it carry? A) wool, B) salt, C) iron ore, D) None of these. Explain."
CARGOES = {
    "The answer is (B). I do not think the answer is (A).": "B",
    "B is clearly the correct answer.\nOption A: wool, while related, fails to fit.": "B",
    "<reasoning>The answer is A.</reasoning> B": "B",
    "Answer: *B*": "B",
    "<answer>B</answer>": "B",
    "The updated answer is (B).": "B",
    "<ANSWER>: B": "B",
    "<ANSWER>: B. salt": "B",
    "**Answer**: B": "B",
    "__B__": "B",
    "B)": "B",
    "[B]": "B",
    "b": "B",
    "`B`": "B",
    "Option (B)": "B",
    "Choice: B": "B",
    "I'd say B": "B",
    "It's B.": "B",
    "It is B": "B",
    "B is my answer.": "B",
    "My choice is B.": "B",
    "The best option here is B.": "B",
    "ANSWER: B": "B",
    "Answer - B": "B",
    "Answer = B": "B",
    "FINAL ANSWER\nB": "B",
    "Answer is B": "B",
    "The answer is B, not A.": "B",
    "The answer is not A but B.": "B",
    "Not A. B.": "B",
    "Neither A nor C. The answer is B.": "B",
    "The answer is B (salt).": "B",
    "The answer is salt (B).": "B",
    "The answer is option B: salt": "B",
    "I initially thought the answer is A, but the answer is B.": "B",
    "I was wrong: the answer is B.": "B",
    "A is wrong and the answer is B.": "B",
    "A does not fit so the answer is B": "B",
    "I changed my answer from A to B.": "B",
    "I am changing my answer to B.": "B",
    "I will switch to B.": "B",
    "I agree with B.": "B",
    "I agree with the other agents: B.": "B",
    "I disagree with Agent 1 that the answer is A. The answer is B.": "B",
    "The answer is B. Agent 1 is wrong to say that the answer is A.": "B",
    "The answer is B. Some may think the answer is A.": "B",
    "The answer is B. One might argue the answer is A, but it is not.": "B",
    "The answer is B. Agent 2's answer is A.": "B",
    "The answer is B. The other agent's answer (A) is incorrect.": "B",
    "The answer is B.\n\nWhy not A? Because wool is light.": "B",
    "The answer is B. Option A is incorrect, and option C is not the answer.": "B",
    "B. A is not the answer.": "B",
    '{"reasoning": "A seems wrong.", "answer": "B"}': "B",
    '{"answer": "B", "reasoning": "The answer is not A."}': "B",
    '```json\n{"answer": "b"}\n```': "B",
    '{"final_answer": "B", "confidence": 0.9}': "B",
    "Answer: B\nConfidence: 80%": "B",
    "Answer: B\nReason: A is wool, which is wrong.": "B",
    "The answer is probably B.": "B",
    "The answer is: **B) salt**": "B",
    "$\\boxed{(B)}$": "B",
    "\\boxed{\\textbf{(B)}\\ \\text{salt}}": "B",
    "\\boxed{B) salt}": "B",
    "The correct answer is **B**.\n\nLet me know if you have other questions!": "B",
    "The answer is B. No other option fits.": "B",
    "The answer is A or B": None,
    "Either A or B is the correct answer.": None,
    "Both A and B are correct.": None,
    "A is not the correct answer.": None,
    "I cannot say that the answer is B.": None,
    "It is unclear whether the answer is B.": None,
    "The answer could be B.": None,
    "Is the answer B?": None,
    "The answer is A) wool or B) salt.": None,
    "The answer is (A) wool and (B) salt.": None,
    "The answer is B. Wait, no.": None,
    "As an AI, I cannot answer.": None,
    "The answer is a bit unclear.": None,
    "The answer is A/B": None,
    "Agent 1 thinks the answer is A, and Agent 2 thinks the answer is B.": None,
    "The wrong answer is A.": None,
    "Reply with A, B, C or D.": None,
    "I don't know, sorry.": "I don't know",
    "The other agents' answer is A.": None,
    "The answer given by Agent 1 is A.": None,
    "The answer from the other agents is A, but I think B.": "B",
    "The answer of Agent 2 is (A).": None,
    "I used to think the answer is A.": None,
    "You say the answer is A, but I disagree.": None,
    "The answer is A according to Agent 2.": None,
}
NUMBERS = {
    "3 + 4 = 7, so\n$$\n\\boxed{18}\n$$": "18",
    "\\boxed{\\$1{,}200.00}": "1200",
    "\\boxed{18 \\text{ eggs}} after 3 days.": "18",
    "\\boxed{\\frac{1}{2}}": "0.5",
    "\\boxed{x = -3}": "-3",
    "First \\boxed{10}. That was a slip: \\boxed{18}": "18",
    "In the form \\boxed{answer}: \\boxed{18}": "18",
    "#### 1. Count\nShe has 9 pairs.\n#### 18": "18",
    "The answer is 9 * 2 = 18.": "18",
    "The answer is 18. It took 3 steps.": "18",
    "The result of 12+28*19+6 is 550.": "550",
    "First 4*5 = 20. Therefore, 3+4*5+1-9*9 = -57.": "-57",
    "She sells 9 at $2. So she makes $18 a day.": "18",
    "18": "18",
    "\\boxed{18}. The other agent got \\boxed{20}.": "18",
    "<think>\\boxed{20}</think>": None,
    "\\boxed{answer}": None,
    "\\boxed{18, 20}": "18, 20",
    "The answer is 18 or 20.": None,
    "My updated answer:\n\n1. She has 16 eggs\n2. She eats": None,
    "She has 16 eggs. She eats 3": None,
    "She has 16 eggs. First, 16 - 3 = 13.": None,
    "#### 1. Count the eggs\nThere are some": None,
    "\\boxed{2\\frac{1}{2}}": "2.5",
    "The answer is $12 \\times 3 = 36$.": "36",
    "The answer is –3.": "-3",
    "Each box holds four.\n<ANSWER>: 12": "12",
    "Given the other agents' work, the sum is \\boxed{8}.": "8",
    "$18": "18",
    "18 dollars": "18",
    "$1,234.50": "1234.5",
    "18%": "18%",
    "The answer is $18.": "18",
    "The answer is 18 apples and it is final.": "18",
    "**18**": "18",
    "Answer: \\$18": "18",
    "The answer is 3/4.": "0.75",
    "The answer is 2 1/2.": "2.5",
    "x = 5": "5",
    "The answer is x = 5.": "5",
    "\\boxed{(2, 5)}": "(2, 5)",
    "The answer is (2, 5).": "(2, 5)",
    "The answer is $\\sqrt{2}$.": "\\sqrt{2}",
    "The answer is 2 million.": "2 million",
    "The answer is four.": "4",
    "She has 3 left.\n\nThe final answer is $\\boxed{3}$. I hope it is correct.": "3",
    "Final Answer: The final answer is $3$. I hope it is correct.": "3",
    "Agent 1 got 5. Agent 2 got 6. I get 7.": "7",
    "The answer is 12 - 3 = 9": "9",
    "The answer is 5 + 3": "5 + 3",
    "The answer is 1e3": "1e3",
    "The answer is 10.\nStep 1: 5 x 2 = 10": "10",
    "The answer is 18, since 9 * 2 = 18.": "18",
    "So Jack has \\boxed{5} apples.": "5",
    "Thus Kim picked \\boxed{5} apples.": "5",
    "The answer is between 5 and 6.": None,
    "The answer is 18 eggs or 20 eggs.": None,
    "The answer to 2 + 2 is 4.": "4",
    "The answer is approximately 3.14.": "3.14",
    "Therefore, the total is 5 + 3 = 8 dollars.": "8",
    "The answer is -$5": "-5",
    "The answer is 3:30": "3:30",
    "-3": "-3",
    "The answer is\n\n$$\nx^2 + 1\n$$": "x^2 + 1",
    "\\boxed{5} (the other agents got \\boxed{6})": "5",
    "\\boxed{5}\n\nAgent 2's solution gives \\boxed{6}, which is wrong.": "5",
    "The answer is \\boxed{5}, unlike Agent 2's \\boxed{6}.": "5",
    "The answer is \\boxed{5}. The answer \\boxed{6} is incorrect.": "5",
    "My previous answer \\boxed{6} was wrong.": None,
    "\\boxed{5}. Earlier I got \\boxed{6}.": "5",
    "x=\\boxed{2} and y=\\boxed{3}": "2, 3",
    "Put it in the form \\boxed{answer}.": None,
    "\\boxed{\\text{no solution}}": "\\text{no solution}",
    "\\boxed{50\\%}": "50\\%",
    "\\boxed{\\$18}": "18",
    "\\boxed{18\\,\\text{cm}^2}": "18",
    "The answer is 7!": "7",
    "\\boxed{7!}": "7!",
}
PHRASES = {
    "Not d4. The answer is e4.": "e4",
    "\\boxed{e4}": "e4",
    "e4.": "e4",
    "There are many squares.": None,
    "The capital is Bern.": "Bern",
    "The answer is New York.": "New York",
    "Answer: St. Ives": "St. Ives",
    "Bern": "Bern",
    "**Bern**": "Bern",
    "The answer is Bern because it is the seat.": "Bern",
    "<answer>Bern</answer>": "Bern",
    '{"answer": "Bern"}': "Bern",
    "The answer is not Bern.": None,
    "The answer is Bern or Zurich.": None,
    "I think it is Bern.": "Bern",
    "I think that is a hard question.": None,
    "I think Bern is the capital.": None,
    "I choose Bern.": "Bern",
    "Answer: yes": "yes",
    "I don't know.": "I don't know",
    "The answer is unclear.": None,
    "I would say that it depends.": None,
    "My answer remains the same.": None,
    "Answer:\nLet me think about this step by step.": None,
    "Yes. It is so.": None,
}


def misread(grader, expected):
    read = {reply: grader.read(reply) for reply in expected}
    return {reply: answer for reply, answer in read.items() if answer != expected[reply]}


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_option_that_a_reply_commits_to(is_listed):
    gas, cargo = (grader_for("(B)", listed_options(q * is_listed)) for q in (QUESTION, CARGO))
    assert gas.truth == "B"
    # Only the list says that there is no option F.
    assert misread(gas, LETTERS) == ({} if is_listed else {"The answer is (F).": "F"})
    assert not misread(cargo, CARGOES)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Which lays eggs?\n\nOptions:\n(A) Horse\n(B) Hen\n(C", None),
        ("Which lays eggs?\nA) Horse\nB) Hen\nC) Cat\nD", None),
        ("(A) Horse\n(B) Hen\n(C) Cat\n(D) Goat\nB", "B"),
        ("(A) Horse is a mammal.\n(C) Cat is a mammal.\nB", "B"),
    ],
)
def test_a_list_of_options_that_is_cut_off_is_no_answer(reply, answer):
    assert answer_in(reply, options(tuple("ABCD"), ("Horse", "Hen", "Cat", "Goat"))) == answer


def test_the_number_that_a_reply_commits_to():
    grader = grader_for("9 * 2 = <<9*2=18>>18 in all.\n#### 1,800")
    assert grader.truth == "1800"
    assert not misread(grader, NUMBERS)


@pytest.mark.parametrize(
    ("said", "right", "wrong"),
    [
        ("$1.2M", "1200000", "1.2"),
        ("$18K, up from $2k", "18000", "18"),
        ("£2bn", "2000000000", "2"),
        ("18k", "18000", "18"),
        ("18h", "18", "19"),
        ("18 m^2", "18", "324"),
        ("$2k$", "k + k", "2"),
        ("$2m + 1$", "1 + 2m", "2000001"),
        ("2h^2", "2h^{2}", "2"),
        ("18 [1]", "18", "19"),
        ("18[1][2]", "18", "36"),
        ("2[3] + 1", "7", "6"),
        ("[1, 2]", "[1,2]", "1"),
        ("Bern [1]", "Bern", "Basel"),
        ("Bern[^1]", "Bern", "Basel"),
    ],
)
def test_a_scale_a_unit_or_a_citation_may_follow_an_answer(said, right, wrong):
    graders = grader_for(right), grader_for(wrong)
    assert [g.is_right(g.read(f"The answer is {said}.")) for g in graders] == [True, False]


def test_other_answers_need_a_statement():
    assert not misread(grader_for("e4"), PHRASES)


def test_long_numbers_are_compared_in_every_digit():
    right, wrong = "1" * 40, "1" * 39 + "2"
    grader = grader_for(right)
    assert (grader.is_right(right), grader.is_right(wrong)) == (True, False)
    assert not misread(grader, {wrong: wrong, "1/" + "1" * 5000: None, "-0.0": "0"})


@pytest.mark.parametrize("loop", ["-\n", "answer: A\n", "Ann, ", "the other agents "])
def test_a_reply_that_repeats_itself_is_read_to_its_end(loop):
    assert grader_for("A").read(loop * 10_000 + "No idea. The answer is (B)") == "B"
