"""The largest embeddings that fit in the machine's memory."""

from ncf_pipeline.database import get_resource_limits
from ncf_pipeline.errors import UsageError
from ncf_pipeline.model.data.pairs import MatrixShape
from ncf_pipeline.model.spec import ModelSpec

# The number of copies of the embedding tables at a run's peak memory.
PEAK_TABLE_COPY_COUNT = 8
BYTES_PER_WEIGHT = 4
BYTES_PER_GIB = 2**30


def compute_max_embedding_dim(matrix_shape: MatrixShape) -> int:
    """A table has one more column than that, for the biases."""
    return get_resource_limits().memory_bytes // _compute_column_bytes(matrix_shape) - 1


def check_memory_limit(spec: ModelSpec, matrix_shape: MatrixShape) -> None:
    if spec.embedding_dim <= compute_max_embedding_dim(matrix_shape):
        return
    required_gib = (spec.embedding_dim + 1) * _compute_column_bytes(matrix_shape) / BYTES_PER_GIB
    available_gib = get_resource_limits().memory_bytes / BYTES_PER_GIB
    raise UsageError(
        f"The model needs about {required_gib:.0f} GiB of memory, and the limit is {available_gib:.0f} GiB; "
        "lower model.embedding_dim, or set source.lookback_days."
    )


def _compute_column_bytes(matrix_shape: MatrixShape) -> int:
    return PEAK_TABLE_COPY_COUNT * BYTES_PER_WEIGHT * sum(matrix_shape)
