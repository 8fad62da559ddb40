"""The check that the config decides every ambiguity of the sources."""

from collections.abc import Sequence

from ncf_pipeline.store.manifest import CheckRecord
from ncf_pipeline.validation.checks import BoundedMetric, CheckSpec, MetricBounds, evaluate_checks

AMBIGUITY_CHECK = "source_is_unambiguous"
SOURCE_CHECK_SPECS = {
    AMBIGUITY_CHECK: CheckSpec(
        "The number of columns and ids that may change what the rows mean, and that the config does not decide, is 0.",
        can_train_if_failed=False,
    )
}


def validate_questions(questions: Sequence[str]) -> list[CheckRecord]:
    """Return the result of every check in `SOURCE_CHECK_SPECS`, given `StagingSummary.questions`."""
    fix = " ".join(questions).removesuffix(".")
    metric = BoundedMetric(MetricBounds(len(questions), maximum=0), f"{len(questions)} open question(s)", fix)
    return evaluate_checks(SOURCE_CHECK_SPECS, {AMBIGUITY_CHECK: metric}, accepted_checks=())
