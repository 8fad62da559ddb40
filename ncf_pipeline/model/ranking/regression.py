"""Logistic and softmax regression with Gaussian priors, by Newton's method. Features have the shape [n, K]."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from ncf_pipeline.model.ranking.pair_features import FeatureColumns
from ncf_pipeline.model.statistics import MIN_POSITIVE

MAX_ITERATION_COUNT = 30
# Convergence: the Newton decrement is below this.
MIN_NEWTON_DECREMENT = 1e-3
MIN_STEP_SIZE = 1e-9


@dataclass(frozen=True)
class GaussianPrior:
    mean: float
    standard_deviation: float


DEFAULT_PRIOR = GaussianPrior(0, 1)


@dataclass(frozen=True)
class ObjectiveValue:
    row_losses: np.ndarray  # [n]
    gradients: np.ndarray  # [n, K], with respect to the logits
    curvatures: np.ndarray  # [n, K]


class Objective(Protocol):
    normalizes_rows: ClassVar[bool]
    """Whether the loss is invariant to adding a constant to a row, which couples that row's logits in the Hessian."""

    def evaluate_logits(self, logits: np.ndarray) -> ObjectiveValue: ...


class SoftmaxObjective:
    """Softmax over the catalogue, from importance-weighted candidates: given a response, which offer was it to?"""

    normalizes_rows: ClassVar[bool] = True

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        targets = weights * labels
        # The offers of one basket are not independent choices, so a row's total weight is reduced to its square root.
        self.targets = targets / np.sqrt(np.maximum(targets.sum(1, keepdims=True), 1))
        self.row_totals = self.targets.sum(1, keepdims=True)
        self.log_weights = np.log(np.maximum(weights, MIN_POSITIVE))

    def evaluate_logits(self, logits: np.ndarray) -> ObjectiveValue:
        weighted_logits = logits + self.log_weights
        row_maxima = weighted_logits.max(1, keepdims=True)
        exponentials = np.exp(weighted_logits - row_maxima)
        partitions = exponentials.sum(1, keepdims=True)
        expected_targets = exponentials * (self.row_totals / partitions)
        log_probabilities = logits - row_maxima - np.log(partitions)
        return ObjectiveValue(
            -(self.targets * log_probabilities).sum(1), expected_targets - self.targets, expected_targets
        )


class BCEObjective:
    """Weighted binary cross-entropy."""

    normalizes_rows: ClassVar[bool] = False

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.labels = labels
        self.weights = weights

    def evaluate_logits(self, logits: np.ndarray) -> ObjectiveValue:
        softplus = np.logaddexp(0, logits)
        probabilities = np.exp(logits - softplus)
        return ObjectiveValue(
            row_losses=(self.weights * (softplus - self.labels * logits)).sum(1),
            gradients=self.weights * (probabilities - self.labels),
            curvatures=self.weights * probabilities * (1 - probabilities),
        )


@dataclass(frozen=True)
class FitResult:
    weights: dict[str, float]
    logits: np.ndarray  # [n, K]
    row_losses: np.ndarray  # [n]


@dataclass(frozen=True)
class _Iterate:
    weights: np.ndarray
    logits: np.ndarray
    objective_value: ObjectiveValue
    penalized_loss: float


class _RegressionProblem:
    def __init__(
        self, features: FeatureColumns, objective: Objective, offset: np.ndarray | float, priors: list[GaussianPrior]
    ) -> None:
        self.design = np.stack(np.broadcast_arrays(*features.values()), axis=-1, dtype=np.float64)  # [n, K, F]
        self.flat_design = self.design.reshape(-1, len(features))
        self.objective = objective
        self.offset = offset
        self.prior_means = np.array([prior.mean for prior in priors], float)
        self.prior_stds = np.array([prior.standard_deviation for prior in priors], float)

    def evaluate_weights(self, weights: np.ndarray) -> _Iterate:
        logits = (self.flat_design @ weights).reshape(self.design.shape[:2]) + self.offset
        objective_value = self.objective.evaluate_logits(logits)
        penalty = np.square((weights - self.prior_means) / self.prior_stds).sum() / 2
        return _Iterate(weights, logits, objective_value, objective_value.row_losses.sum() + penalty)

    def compute_derivatives(self, iterate: _Iterate) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient [F] and the Hessian [F, F] of the penalized loss."""
        gradients = iterate.objective_value.gradients
        curvatures = iterate.objective_value.curvatures
        if self.design.shape[1] == 1:  # Features of shape [n, 1] are shared by all K logits of a row.
            gradients = gradients.sum(1, keepdims=True)
            curvatures = curvatures.sum(1, keepdims=True)
        hessian = self.flat_design.T @ (self.flat_design * curvatures.reshape(-1, 1)) + np.diag(self.prior_stds**-2)
        if self.objective.normalizes_rows:
            expected_features = (curvatures[:, None] @ self.design)[:, 0]
            hessian -= expected_features.T @ (
                expected_features / np.maximum(curvatures.sum(1, keepdims=True), MIN_POSITIVE)
            )
        prior_gradient = (iterate.weights - self.prior_means) / self.prior_stds**2
        return gradients.ravel() @ self.flat_design + prior_gradient, hessian

    def search_line(self, iterate: _Iterate, step: np.ndarray) -> _Iterate:
        """Halve `step` until it does not increase the loss."""
        while True:
            candidate = self.evaluate_weights(iterate.weights - step)
            if candidate.penalized_loss <= iterate.penalized_loss or not np.abs(step).max() > MIN_STEP_SIZE:
                return candidate
            step = step / 2


def minimize_newton(
    features: FeatureColumns, objective: Objective, offset: np.ndarray | float, priors: list[GaussianPrior]
) -> FitResult:
    """Return the maximum a posteriori weights of `features`.

    Args:
        features: Columns that broadcast to [n, K].
        objective: The loss of the logits.
        offset: A fixed term of the logits.
        priors: The prior of each feature's weight, in order.
    """
    problem = _RegressionProblem(features, objective, offset, priors)
    iterate = problem.evaluate_weights(problem.prior_means)
    for _ in range(MAX_ITERATION_COUNT):
        gradient, hessian = problem.compute_derivatives(iterate)
        step = np.linalg.solve(hessian, gradient)
        if not gradient @ step > MIN_NEWTON_DECREMENT:  # The negated comparison also stops on NaN.
            break
        iterate = problem.search_line(iterate, step)
    weights = dict(zip(features, iterate.weights.tolist(), strict=True))
    return FitResult(weights, iterate.logits, iterate.objective_value.row_losses)


@dataclass(frozen=True)
class BoundedRegression:
    """A regression in which any weight can be fixed, or have a lower bound.

    Attributes:
        objective: The loss of the logits.
        priors: By feature name. A feature without one has `DEFAULT_PRIOR`.
        offset: A fixed term of the logits.
    """

    objective: Objective
    priors: dict[str, GaussianPrior]
    offset: np.ndarray | float = 0.0

    def fit_weights(
        self, columns: FeatureColumns, fixed_weights: dict[str, float], lower_bounds: dict[str, float]
    ) -> FitResult:
        """Fit the free weights. One that falls below its bound is fixed there, and the others are refitted."""
        fixed_weights = {name: weight for name, weight in fixed_weights.items() if name in columns}
        offset = self.offset + sum(weight * columns[name] for name, weight in fixed_weights.items())
        free_columns = {name: values for name, values in columns.items() if name not in fixed_weights}
        if not free_columns:
            logits = np.asarray(offset)
            return FitResult(fixed_weights, logits, self.objective.evaluate_logits(logits).row_losses)
        priors = [self.priors.get(name, DEFAULT_PRIOR) for name in free_columns]
        fit = minimize_newton(free_columns, self.objective, offset, priors)
        violated_bounds = {name: bound for name, bound in lower_bounds.items() if fit.weights.get(name, bound) < bound}
        if violated_bounds:
            return self.fit_weights(columns, fixed_weights | violated_bounds, lower_bounds)
        return replace(fit, weights=fit.weights | fixed_weights)
