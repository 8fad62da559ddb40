"""An ambiguity in a source, which a setting must decide."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ncf_pipeline.errors import UsageError

type SettingValue = str | float | list[str] | dict[str, list[str]]


@dataclass(frozen=True)
class Question:
    """One ambiguity.

    Attributes:
        message: Names the column and the setting. It may be logged, so it contains no cell value.
        proposal: The likeliest answer, as values by dotted config key. It may contain cell values.
        is_confident: Whether `ncf init` enables `proposal`, instead of writing it as a comment.
    """

    message: str
    proposal: dict[str, SettingValue] = field(default_factory=dict, repr=False)
    is_confident: bool = False


def merge_questions(questions: Sequence[Question]) -> list[Question]:
    """Combine the questions of several candidates for one role. The answer is confident if only one of them is."""
    if len(questions) <= 1:
        return list(questions)
    confident_questions = [question for question in questions if question.is_confident]
    preferred_question, *_ = confident_questions or questions
    message = " ".join(question.message for question in questions)
    return [Question(message, preferred_question.proposal, is_confident=len(confident_questions) == 1)]


def require_answers(questions: Sequence[Question]) -> None:
    """Raise one `UsageError` for all of `questions`, if there are any."""
    if questions:
        raise UsageError(" ".join(question.message for question in questions))
