"""The files that one step writes in the staging directory for a later step, and that are not published."""

OBJECTIVE_FILE = "objective.json"
EVALUATION_EMBEDDINGS_FILE = "evaluation_embeddings.safetensors"
# Written only if the model is not itself the baseline architecture.
BASELINE_EMBEDDINGS_FILE = "baseline_embeddings.safetensors"
SERVING_EMBEDDINGS_FILE = "serving_embeddings.safetensors"
# The serving model's encoding of the training set. Written only if the model predicts the next basket.
REENCODED_EMBEDDINGS_FILE = "reencoded_embeddings.safetensors"
ROTATIONS_FILE = "rotations.npz"
UNPUBLISHED_ROWS_FILE = "unpublished_rows.parquet"
