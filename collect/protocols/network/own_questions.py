"""A study of a network, put to a user's own file of questions."""

from pathlib import Path

from collect.questions.files import QuestionFile
from collect.questions.question import ContextMix
from collect.study.toml_files import Content
from meanfield.data.errors import InputError, notice
from meanfield.data.notices import ignoring


def with_questions(content: Content, table: Content) -> Content:
    """The study with the questions that `table` names, and only the contexts that they can fill."""
    arms = content.get("arms")
    for varied in [content.get("grid"), *(arms if isinstance(arms, list) else [])]:
        if isinstance(varied, dict) and any(key.startswith("questions") for key in varied):
            raise InputError("its grid or arms choose the questions. Leave --questions out.")
    content, file = content | {"questions": table}, table["path"]
    if "contexts" not in content:
        return content
    with ignoring():  # The study reads the file again, and gives its notices then.
        questions = QuestionFile.model_validate(table).read(Path())
    if not any(question.is_labelled for question in questions):
        notice(f"{file} labels no passage, so [contexts] is not used and all are dealt evenly.")
        return {key: value for key, value in content.items() if key != "contexts"}
    shares = ContextMix.model_validate(content["contexts"]).model_dump(exclude_defaults=True)
    lacking = [
        context
        for context in ("misleading", "incomplete")
        if context in shares and not all(getattr(question, context) for question in questions)
    ]
    if not lacking:
        return content
    freed = sum(shares.pop(context) for context in lacking)
    heirs = [context for context in shares if context != "supporting"] or ["irrelevant"]
    shares |= {context: shares.get(context, 0) + freed / len(heirs) for context in heirs}
    notice(
        f"{file} has questions with no {' or '.join(lacking)} passage, so the contexts are "
        f"{', '.join(f'{share:.1%} {context}' for context, share in shares.items())}."
    )
    return content | {"contexts": shares}
