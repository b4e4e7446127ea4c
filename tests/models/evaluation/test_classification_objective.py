"""The score by which training chooses among classifiers."""

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from vicinal_models.core.objective import best_index
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Classification
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.evaluation.decision import DecisionPolicy, DecisionRule


def test_the_brier_score_is_least_for_the_true_probabilities_under_any_costs():
    truth = Target(np.repeat([0, 1], [90, 10]).astype(np.int32), Classification(["no", "yes"]))
    predicted = np.arange(1, 50) / 100
    estimates = [Estimate(np.zeros(100, np.int32), np.tile([1 - p, p], (100, 1))) for p in predicted]
    assert ClassificationObjective(by_brier=True).score(truth, estimates[9]) == pytest.approx(
        (0.1, brier_score_loss(truth.values, [0.1] * 100))
    )
    for policy in (
        DecisionPolicy(costs={"yes": {"no": 20}}),
        DecisionPolicy(priors="uniform"),
        DecisionPolicy(reject_cost=0.3),
    ):
        objective = ClassificationObjective(DecisionRule(policy, truth.labels, truth.class_totals()), by_brier=True)
        assert predicted[best_index([objective.score(truth, estimate) for estimate in estimates])] == 0.1
