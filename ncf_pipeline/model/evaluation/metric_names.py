"""The metrics and rankers of `model_metrics`. The report and the data checks import them without PyTorch."""

METRIC_K = 10
NDCG = f"ndcg@{METRIC_K}"
RECALL = f"recall@{METRIC_K}"
HIT_RATE = f"hit_rate@{METRIC_K}"
COVERAGE = f"coverage@{METRIC_K}"
AUC = "auc"
WITHIN_CUSTOMER_AUC = "within_customer_auc"
LOG_LOSS = "log_loss"
CALIBRATION_ERROR = "calibration_error"
# The value of any AUC for a random order.
CHANCE_AUC = 0.5
# The rankers that are not baselines. The second is the model without its trend, similarity and repeat terms.
MODEL_RANKER = "model"
ABLATION_RANKER = "dot"


def get_gain_name(metric: str | None) -> str:
    """Return the name of the model's difference from the best baseline in `metric`."""
    return f"{metric}_gain"
