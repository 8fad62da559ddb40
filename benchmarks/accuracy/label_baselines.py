"""Reference models for generated impressions, fitted by full-batch gradient descent."""

import polars as pl
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.synthetic_data import parse_id_indices

LEARNING_RATE = 0.05
INITIAL_STANDARD_DEVIATION = 0.1
INITIAL_INTERCEPT = -2.0


def evaluate_logistic_baseline(train: pl.DataFrame, test: pl.DataFrame) -> float:
    """Return the test AUC of a logistic regression on one-hot offers."""
    return _evaluate_factorization(train, test, rank=0, l2_penalty=1, step_count=60)


def evaluate_oracle_model(train: pl.DataFrame, test: pl.DataFrame, rank: int) -> float:
    """Return the test AUC of a model with the generator's functional form, at the best of three L2 penalties."""
    return max(_evaluate_factorization(train, test, rank, l2_penalty, step_count=200) for l2_penalty in (3, 6, 10))


def _get_pair_indices(impressions: pl.DataFrame) -> tuple[torch.Tensor, torch.Tensor]:
    table = impressions.to_arrow()
    customer_indices = torch.tensor(parse_id_indices(table["customer_id"])).long()
    offer_indices = torch.tensor(parse_id_indices(table["offer_id"])).long()
    return customer_indices, offer_indices


def _create_parameter_table(indices: torch.Tensor, rank: int) -> torch.Tensor:
    """Return [id_count, 1 + rank] random parameters. Column 0 is the bias, and the rest are the embedding."""
    id_count = int(indices.max()) + 1
    return (INITIAL_STANDARD_DEVIATION * torch.randn(id_count, 1 + rank)).requires_grad_()


def _evaluate_factorization(
    train: pl.DataFrame, test: pl.DataFrame, rank: int, l2_penalty: float, step_count: int
) -> float:
    """Fit sigmoid(p·q + biases + intercept), and return its test AUC. With `rank=0`, the customer is ignored."""
    train_customers, train_offers = _get_pair_indices(train)
    labels = torch.tensor(train["label"].to_numpy()).float()
    torch.manual_seed(0)
    customer_table = _create_parameter_table(train_customers, rank)
    offer_table = _create_parameter_table(train_offers, rank)
    intercept = torch.tensor(INITIAL_INTERCEPT, requires_grad=True)

    def compute_logits(customer_indices: torch.Tensor, offer_indices: torch.Tensor) -> torch.Tensor:
        customer_rows = customer_table.index_select(0, customer_indices)
        offer_rows = offer_table.index_select(0, offer_indices)
        dot_products = (customer_rows[:, 1:] * offer_rows[:, 1:]).sum(dim=1)
        customer_biases = customer_rows[:, 0] if rank else 0
        return dot_products + customer_biases + offer_rows[:, 0] + intercept

    optimizer = torch.optim.Adam([customer_table, offer_table, intercept], LEARNING_RATE)
    for _ in range(step_count):
        optimizer.zero_grad()
        logits = compute_logits(train_customers, train_offers)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        penalty = l2_penalty / 2 * (customer_table.square().sum() + offer_table.square().sum())
        (loss + penalty).backward()
        optimizer.step()
    test_logits = compute_logits(*_get_pair_indices(test)).detach()
    return roc_auc_score(test["label"], test_logits)
