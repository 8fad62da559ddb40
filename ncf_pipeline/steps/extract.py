"""Step 1: stage the source rows that the partition may see."""

from contextlib import ExitStack, closing

from ncf_pipeline.ingestion.extraction import SourceExtract
from ncf_pipeline.ingestion.inference.questions import require_answers
from ncf_pipeline.steps.context import RunContext
from ncf_pipeline.steps.results import ExtractionResult
from ncf_pipeline.store.identity import claim_store
from ncf_pipeline.store.registry import VersionRegistry


def extract_history(context: RunContext) -> ExtractionResult:
    context.report_progress("Reading the history")
    registry = context.store.load_registry()
    cutoff = context.partition.cutoff
    with ExitStack() as stack:
        extract = context.source_extract
        if not extract:
            temporary_directory = stack.enter_context(context.store.temporary_directories.create_directory())
            extract = stack.enter_context(closing(SourceExtract(context.config, temporary_directory, cutoff)))
        tenant = extract.resolve_tenant(cutoff)
        require_answers_before_first_version(extract, registry)
        claim_store(context.store, tenant)
        summary = extract.stage_partition(
            cutoff, context.staging_directory, registry.erasure_salt, registry.erased_customer_hashes
        )
    return ExtractionResult(summary)


def require_answers_before_first_version(extract: SourceExtract, registry: VersionRegistry) -> None:
    """Raise `UsageError` for any question, unless lists are live.

    A data check then rejects the version instead, so that new exclusions and opt-outs still reach those lists.
    """
    if not registry.champion:
        require_answers(extract.questions)
