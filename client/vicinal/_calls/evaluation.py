"""The calls that measure how good a model is."""

from collections.abc import Iterator, Sequence
from typing import Any

from vicinal._calls.base import Costs, Priors, Ref, ref_text
from vicinal._calls.prediction import PredictionMixin
from vicinal._calls.registry import RegistryMixin
from vicinal._evaluations import Comparison, Evaluation, to_comparison, to_evaluation
from vicinal._parts import split_into_parts
from vicinal._requests import build_decision
from vicinal._security import FilePath
from vicinal.errors import InvalidArgument
from vicinal.files.atomic import atomic_write
from vicinal.support.extras import require_extra
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table


class EvaluationMixin(PredictionMixin, RegistryMixin):
    """The part of `Client` that evaluates models. A report also predicts, and reads the history of aliases."""

    def evaluate(
        self,
        ref: Ref,
        data: Any = None,
        target: Any = None,
        *,
        priors: Priors = None,
        costs: Costs = None,
        reject_cost: float | None = None,
    ) -> Evaluation:
        """Score a model on the labelled rows in `data`, and return an `Evaluation`.

        Without `data`, it returns the scores on the rows that the model's training held out.

        `target` names the column with the true values, or has one value for each row. By default, it is the column
        that the model was trained to predict. `priors`, `costs` and `reject_cost` are as in `predict`.
        """
        decision = build_decision(priors, costs, reject_cost)
        if data is not None:
            return to_evaluation(self._evaluate(ref, data, target, decision=decision))
        if decision is not None or target is not None:
            raise InvalidArgument("`target`, `priors`, `costs` and `reject_cost` need `data`.")
        return to_evaluation(self._get_validation(ref))

    def compare(
        self,
        first: Ref,
        second: Ref,
        data: Any,
        target: Any = None,
        *,
        priors: Priors = None,
        costs: Costs = None,
        reject_cost: float | None = None,
    ) -> Comparison:
        """Test whether one version is really better than another, and return a `Comparison`.

        It is a paired test of `first` and `second` on the same labelled rows. `data` and `target` are as in `evaluate`.

        Both versions are scored with the priors and costs that either one stores. If they store different ones, give
        the ones to use as `priors`, `costs` and `reject_cost`.
        """
        decision = build_decision(priors, costs, reject_cost)
        return to_comparison(self._evaluate(first, data, target, against=ref_text(second), decision=decision))

    def report(
        self,
        ref: Ref,
        path: FilePath | None = None,
        *,
        data: Any = None,
        target: Any = None,
        columns: Sequence[str] | None = None,
    ) -> str:
        """Make one self-contained HTML page about a version, and return its text. This needs the report extra.

        - `path` is a file to write the page to.
        - `data` and `target` are labelled rows to score the version on, as in `evaluate`. Without them, the page has
          the scores on the rows that its training held out.
        - `columns` names the two columns over which the decision regions are drawn.
        """
        require_extra("report")
        from vicinal.report import render_report
        from vicinal.report.profiles import read_profiles

        model = self.get_model(ref)
        validation = self._get_validation(model)
        evaluation = to_evaluation(validation) if data is None else self.evaluate(model, data, target)
        page = render_report(
            model,
            evaluation,
            is_on_given_rows=data is not None,
            profiles=read_profiles(validation),
            region_columns=None if columns is None else list(columns),
            predict=lambda grid: self.predict(model, grid).values,
            alias_moves=self.history(model.name),
        )
        if path is not None:
            with atomic_write(path) as file:
                file.write(page.encode())
        return page

    def _get_validation(self, ref: Ref) -> api.Evaluation:
        return self._transport.call("GetValidation", api.GetModelRequest(ref=ref_text(ref)))

    def _evaluate(self, ref: Ref, data: Any, target: Any, **fields: Any) -> api.Evaluation:
        """Stream labelled rows to Evaluate, and return its reply with the file's own warnings added."""
        source, target_name = self._read_labelled_rows(ref, data, target)

        def requests() -> Iterator[api.EvaluateRequest]:
            for _, cells in split_into_parts(source.cells):
                message = api.EvaluateRequest(ref=ref_text(ref), target=target_name, **fields)
                write_table(message.table, source.names, cells)
                yield message

        reply = self._transport.send("Evaluate", requests)
        for warning in source.warnings:
            # An empty row has no target, so the server leaves it out anyway.
            if warning.code != "empty_rows":
                reply.warnings.add(**vars(warning))
        return reply
