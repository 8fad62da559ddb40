"""Keep the lists eligible after a run has failed.

The run's own error is the one to report, and the next run applies the rules again, so these functions raise nothing.
"""

from contextlib import suppress

from ncf_pipeline.config.schema import PipelineConfig
from ncf_pipeline.steps.runner import StepRunner


def apply_rules_after_failure(runner: StepRunner) -> None:
    """Apply whatever eligibility rules the failed run has stored."""
    from ncf_pipeline.steps.publish import apply_eligibility_rules  # Imported lazily: it imports PyTorch.

    if not runner.state.completed_step_count:
        apply_current_date_after_failure(runner.context.config)
        return
    with suppress(Exception):
        apply_eligibility_rules(runner.context)


def apply_current_date_after_failure(config: PipelineConfig) -> None:
    """Remove the offers that have ended, although the sources could not be read."""
    from ncf_pipeline.serving.list_refresh import apply_current_date  # Imported lazily: it imports PyTorch.

    with suppress(Exception):
        apply_current_date(config)
