"""An algorithm together with its feature steps, which is what training fits and cross-validates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.core.context import Context
from vicinal_models.core.failures import Failure
from vicinal_models.core.fitted import Fitted
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.features.steps import FeaturePipeline


class PipelinePredictor(NamedTuple):
    """A predictor behind its fitted feature steps."""

    features: FeaturePipeline
    predictor: Algorithm[Any]

    def predict(self, table: Table, probabilities: bool) -> Estimate:
        return self.predictor.predict(self.features.transform(table), probabilities)


class Pipeline(NamedTuple):
    """A `Learner` that fits an algorithm's feature steps on the same rows as the algorithm, so that no fold leaks."""

    algorithm: type[Algorithm[Any]]

    def fit(self, params: Parameters, table: Table, target: Target, context: Context) -> Fitted:
        features, transformed = FeaturePipeline.fit(self.algorithm.feature_steps, table, target, context)
        fitted = self.algorithm.fit(params, transformed, target, context)
        return fitted._replace(feature_state=features.state)

    def predictor(self, fitted: Fitted, table: Table, target: Target) -> PipelinePredictor:
        features = self._features(fitted, table)
        return PipelinePredictor(features, self.algorithm.predictor(fitted, features.transform(table), target))

    def try_candidates(
        self, candidates: Sequence[Parameters], table: Table, target: Target, held_out: Table, context: Context
    ) -> list[Estimate | Failure]:
        features, transformed = FeaturePipeline.fit(self.algorithm.feature_steps, table, target, context)
        return self.algorithm.try_candidates(candidates, transformed, target, features.transform(held_out), context)

    def describe(self, fitted: Fitted, table: Table, target: Target) -> dict[str, Any]:
        return self.algorithm.describe(fitted, self._features(fitted, table).transform(table), target)

    def _features(self, fitted: Fitted, table: Table) -> FeaturePipeline:
        return FeaturePipeline(self.algorithm.feature_steps, table.columns, fitted.feature_state or {})
