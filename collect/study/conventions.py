"""Choices of ours that can change a log, and which a study seldom needs to make itself."""

from typing import Literal

from collect.settings import AbstractSettings, Text


class Conventions(AbstractSettings):
    """A folder stores these, and is resumed with its own whatever the defaults have become.

    Attributes:
        detect_chat: Whether a model with a chat template is asked as a chat model.
        always_think: Whether a local thinking model thinks, whatever its engine's `thinking`.
        letters_instruction: Opens a prompt that asks for a letter, in place of the usual words.
        sort_by: Whether sorted speakers, and a tally's lines, follow the options as they are
            listed or the order of the states.
        edges: Whether a graph's file is read with its weights and directions, or for its ends.
        debate_letters: Whether a debate that asks for letters shows each speaker's letter too.
        retrieval: Whether a review ranks pieces by their best sentence or table row, with its
            headings, or as wholes by BM25.
        mend_records: Whether a review sends an impossible record back to its owner, and supplies
            the quotation for a number of the text that was written without a fitting one.
    """

    detect_chat: bool = True
    always_think: bool = False
    letters_instruction: Text | None = None
    sort_by: Literal["options", "states"] = "options"
    edges: Literal["as stated", "ends only"] = "as stated"
    debate_letters: bool = True
    retrieval: Literal["sentences", "pieces"] = "sentences"
    mend_records: bool = True
