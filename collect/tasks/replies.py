"""Which of the offered answers a sampled reply gives. In doubt it gives none.

Each mention of an answer is first replaced by one character, so that an answer's own words
("no", "St. Ives", "I don't know") are never read as a negation or as the end of a sentence.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

# Private-use characters: one for each answer as named in words, and one as named by its letter.
_WORDS, _LETTERS = 0xE000, 0xE100
_MARK, _WORD_MARK = "[\ue000-\ue1ff]", "[\ue000-\ue0ff]"


def _pattern(text: str) -> re.Pattern[str]:
    """A pattern that ignores case, in which @ is a mention of any answer."""
    return re.compile(text.replace("@", _MARK), re.IGNORECASE | re.MULTILINE)


_THOUGHT = _pattern(r"(?s:\A.*(?:</think\w*>|\[/think\])|(?:<think\w*>|\[think\]).*)")
_DRESSING = _pattern(r"\\text\w*\{([^{}]*)\}|[*`$]|(?<!\w)_+|_+(?!\w)|\\[()\[\]]|^[ #]+|@")
_DONT_KNOW = (
    r"I (?:do not|don'?t) know(?: the answer)?|(?:cannot|can't) be (?:determined|answered)"
    r"|(?:not enough|insufficient) information"
)
# From a mention of someone else's view, or of an earlier one, to where the reply's own resumes.
_SOURCE = r"(?:passage|text|facts?|context|information|evidence)"
_SAYS = (
    r"(?:says?|said|th(?:inks?|ought)|believe[sd]?|claim(?:s|ed)?|state[sd]|suggest(?:s|ed)?"
    r"|answer(?:s|ed)|cho(?:se|oses)|pick(?:s|ed)|insist(?:s|ed)?|argue[sd]?|wrote|told|replied"
    r"|mention(?:s|ed)|report(?:s|ed))"
)
_REPORTED = _pattern(
    rf"(?P<own>\b(?:(?:I|I'd|I would|I still|I now) (?:say|think|believe)|{_SOURCE} (?:\w+ly )?"
    rf"{_SAYS}|according to the (?:\w+ )?{_SOURCE})\b)"
    rf"|\b{_SAYS}\b[:,]?\s*\"[^\"]*\"|\b{_SAYS} ?:\s*.*|^ ?>.*"
    rf"|^(?!answer|reasoning|explanation|conclusion|option|{_SOURCE})[a-z]+(?: \d+)?:.*"
    rf"|\b(?:{_SAYS}|according to|(?:\w+'s|his|her|their|your|previous|earlier) answer)\b"
    r"(?:(?!\b(?:but|however|yet|so I)\b|(?<=@), (?:so|I|(?:the|my) (?:\w+ )?answer)\b)[^\n.;])*"
)
_CONTRAST = _pattern(r"(?<=@)[\")]?,? (?:(?:and )?not|rather than|instead of) [(\"]?@[\")]?")
_SENTENCE_END = _pattern(
    r"(?<=[.!?;])[\"')]*\s+|(?<=@\.)(?=\w)|\n|,? \b(?=(?:but|because|since|as (?:the|it|there))\b)"
)
_NEGATED = _pattern(
    r"\b(?:not|no|never|neither|nor|cannot|nothing|none|without|except|than|instead of)\b|n't"
)
_HEDGED = _pattern(
    r"\?|\b(?:or|either|if|whether|unless|maybe|perhaps|possibly|might|may|could|unsure|unlikely"
    r"|doubt\w*|wrong|incorrect|false|rul(?:es?|ed) out|eliminat\w+|suppos\w+)\b"
)
_RETRACTED = _pattern(
    r"^\W*(?:but )?(?:wait|actually|or|no\b|on second|then again|maybe|perhaps)\b"
)

_NAMED = r"(?:option |choice |letter )?[(\[{\"']*@(?:(?:(?!@)\W){0,4}@){0,4}+[)\]}\"']*"
_STATED = _pattern(
    r"(?:(?:^|[,:] |\b(?:the|my|so|therefore|thus) )(?:(?:final|correct|right|best|most likely) )*"
    r"(?:answer|choice|option|letter|reply)(?: to [^:]{1,80}?)?"
    r"(?: (?:is|remains|must be|should be|would be)(?: still| therefore| clearly)?:?| ?[:=])"
    r"|\bI(?:'ll|'d| will| would)?(?: still| now)? (?:choose|pick|select|say|think|believe"
    r"|(?:go|stay|stick) with)(?: it's| it is)?:?|^it(?:'s| is)|\\boxed|<answer>|\"answer\":)"
    rf" ?{_NAMED}(?! ?(?:and|/|,) ?\(?@)"
    rf"|{_NAMED} is (?:the (?:correct |right |best )?(?:answer|option|choice)|correct|right)\b"
)
_ALONE = _pattern(rf"^[\s-]*(?:(?:so|therefore|thus|hence),? )?{_NAMED}(?:\W*$|(?: ?[,:(–—]| -))")


def chosen(text: str, answers: Sequence[str], texts: Sequence[str]) -> int | None:
    """The index of the one answer that a reply clearly gives, or None.

    The last outright statement ("The answer is B") decides. Failing one, an answer that stands
    alone does, and failing that, the only answer whose words the reply asserts. Private reasoning
    and what others are said to think are passed over.

    Args:
        text: The reply.
        answers: The replies that were asked for: letters, or the answers' own words.
        texts: The wording of each answer. The last is the one for not knowing.
    """
    marked = _marked(_plain(_THOUGHT.sub("", text)), tuple(answers), tuple(texts))
    own = _REPORTED.sub(_unless_own, re.sub(r":\s+", ": ", marked))
    sentences = [part.strip() for part in _SENTENCE_END.split(_CONTRAST.sub("", own))]
    return _conclusion([sentence for sentence in sentences if sentence])


def _unless_own(found: re.Match[str]) -> str:
    """A report goes, but its doubt stays: "B, as Ann says, is wrong" must not become "B"."""
    return found["own"] or ("?" if _doubts(found[0]) else "")


def _conclusion(sentences: list[str]) -> int | None:
    stated = [i for i, sentence in enumerate(sentences) if _STATED.search(sentence)]
    alone = [i for i, sentence in enumerate(sentences) if _ALONE.match(sentence)]
    worded = [i for i, sentence in enumerate(sentences) if re.search(_WORD_MARK, sentence)]
    asserted = [i for i in worded if not _doubts(sentences[i])]
    deciding = stated[-1:] or alone or asserted
    given = _mentioned(*(sentences[i] for i in deciding))
    if len(given) != 1 or any(_doubts(sentences[i]) for i in deciding):
        return None
    # A letter that comes only with another answer's words contradicts itself.
    explained = _mentioned(*(sentences[i] for i in asserted if not stated or i > stated[-1]))
    if explained and not given & explained:
        return None
    for sentence in sentences[deciding[-1] + 1 :]:
        named = _mentioned(sentence)
        if (named == given and _doubts(sentence)) or (
            named != given and _RETRACTED.match(sentence)
        ):
            return None
        if named - given and _ALONE.match(sentence):
            return None
    return given.pop()


def _doubts(sentence: str) -> bool:
    # In "No, it does not", the negation agrees with the answer.
    explains = re.match(f"{_WORD_MARK}, (?:it|he|she|they|there|the) ", sentence)
    return bool(_HEDGED.search(sentence) or (_NEGATED.search(sentence) and not explains))


def _mentioned(*sentences: str) -> set[int]:
    return {ord(mark) % (_LETTERS - _WORDS) for mark in re.findall(_MARK, "".join(sentences))}


def _plain(text: str) -> str:
    """Text without Markdown's or LaTeX's dressing, curly quotes or runs of spaces."""
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("‘’“”", "''\"\""))
    lines = _DRESSING.sub(lambda found: found[1] or "", text).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines).strip()


def _marked(text: str, answers: tuple[str, ...], texts: tuple[str, ...]) -> str:
    pattern, marks = _mentions(answers, texts)
    return pattern.sub(lambda found: marks[(found.lastindex or 0) - 1], text)


@lru_cache(maxsize=256)
def _mentions(answers: tuple[str, ...], texts: tuple[str, ...]) -> tuple[re.Pattern[str], str]:
    """A pattern with one group for each way to name an answer, and each group's character."""
    both, letters, words = [], [], []
    for index, (answer, text) in enumerate(zip(answers, texts, strict=True)):
        names = {_spelling(name) for name in (answer, text)}
        for name in names:
            if re.fullmatch("[A-Za-z]", name):
                # Where one answer's wording is another's letter, the letter is what was asked for.
                letters.append((name != answer, _letter(name), chr(_LETTERS + index)))
            else:
                words.append((-len(name), _words(name, texts), chr(_WORDS + index)))
        if answer != text and len(answer) == 1:
            label = rf"(?<!\w)\(?{re.escape(answer)}[.):] ?"
            both.append((0, label + _words(_spelling(text), texts), chr(_WORDS + index)))
    words.append((0, rf"\b(?i:{_DONT_KNOW})\b", chr(_WORDS + len(answers) - 1)))
    ways = [*both, *sorted(words), *sorted(letters)]
    return re.compile("|".join(f"({way[1]})" for way in ways)), "".join(way[2] for way in ways)


def _spelling(name: str) -> str:
    return " ".join(_plain(name).split()).rstrip(".! ") or name


def _letter(letter: str) -> str:
    """A letter as an option: not an article, a pronoun, or part of "B.C." or "C-section"."""
    upper, lower = letter.upper(), letter.lower()
    english = r"(?! (?!(?:is|or|and|because|since|but|not)\b)\w)" if upper in "AI" else ""
    return (
        rf"(?<![\w'-])(?<!\w\.)(?:{upper}{english}(?![\w+#]|['-]\w|\.(?![A-Z][a-z])\w)"
        rf"|{lower}(?=\)|\.?(?:\n|\Z)))"
    )


def _words(name: str, texts: Sequence[str]) -> str:
    """An answer's words, whole: 12 is not in 12.5, nor salt in basalt or salt-free."""
    bare = re.sub(r"(?i)^(?:the|an?) (?=\w\w)", "", name)
    if sum(bare.casefold() in text.casefold() for text in texts) > 1:
        bare = name
    english = r"(?! (?!or\b|because\b)\w)" if bare.casefold() == "no" else ""
    spelt = r"\s".join(map(re.escape, bare.split(" ")))
    article = r"(?:(?:the|an?) )?"
    return rf"(?<!\w)(?<!\w-)(?<!\d[.,])(?!(?<=-)\d)(?i:{article}{spelt}){english}(?!-?\w|[.,]\d)"
