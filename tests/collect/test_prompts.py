from random import Random

import numpy as np
import pytest

from collect.tasks.contexts import ContextMix
from collect.tasks.prompts import Prompt
from tests.collect.scripts import small_study

(QUESTION,) = small_study().questions


def test_the_prompt_in_full():
    request = Prompt(neighbours="sorted").request(QUESTION, "It rains.", "H", "DT", Random(0))
    assert request.answers == ("salt", "wool", "unanswerable")
    assert request.prompt.splitlines() == [
        'Read and answer, or else say "unanswerable".',
        "Earlier you thought: The answer is wool.",
        "Ann says: The answer is salt.",
        "Bob does not know.",
        "Fact: It rains.",
        "Question: What does the barge carry?",
    ]


def test_a_tally_counts_the_neighbours():
    request = Prompt(neighbours="tally").request(QUESTION, "", None, "DTHDT", Random(0))
    assert request.prompt.splitlines()[1:-1] == [
        "2 say: The answer is salt.",
        "1 says: The answer is wool.",
        "2 do not know.",
    ]


def test_neighbours_are_shuffled_by_default():
    assert len({Prompt().request(QUESTION, "", None, "THD", Random(i)) for i in range(60)}) == 6


def test_letters_are_shuffled_and_stand_for_the_right_states():
    requests = {
        Prompt(answers="letters").request(QUESTION, "", "D", [], Random(i)) for i in range(9)
    }
    assert len(requests) == 2
    for prompt, letters in requests:
        for letter, text in zip(letters, ["salt", "wool", "I don't know"], strict=True):
            assert f"{letter}. {text}" in prompt.splitlines()


@pytest.mark.parametrize(
    ("u", "seen"), [(0, ""), (0.25, "The"), (0.7, "The barge carries"), (1, QUESTION.supporting)]
)
def test_u_cuts_only_the_supporting_passage(u, seen):
    assert QUESTION.passage("supporting", u) == seen
    assert QUESTION.passage("misleading", u) == QUESTION.misleading


@pytest.mark.parametrize("agents", [1, 7, 100])
def test_contexts_are_dealt_to_within_one_agent_of_their_shares(agents):
    shares = {"supporting": 0.35, "misleading": 0.325, "irrelevant": 0.325}
    dealt = ContextMix(**shares).deal(agents, np.random.default_rng(0))
    assert len(dealt) == agents
    assert all(abs(dealt.count(name) - agents * share) < 1 for name, share in shares.items())
