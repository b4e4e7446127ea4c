"""The calls that say how good a model is."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from vicinal._calls.base import Calls, Costs, Priors, Ref, text_of
from vicinal._data import parts
from vicinal._evaluations import Comparison, Evaluation, to_comparison, to_evaluation
from vicinal._requests import decision
from vicinal._security import FilePath
from vicinal.errors import InvalidArgument
from vicinal.support.extras import require_extra
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import write_table

if TYPE_CHECKING:
    from vicinal._client import Client


class JudgingCalls(Calls):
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
        """A model's scores on labelled rows; with no `data`, on those that its training held out.

        `target` defaults to the model's own column. `priors`, `costs` and `reject_cost` are as in `predict`.
        """
        policy = decision(priors, costs, reject_cost)
        if data is not None:
            return to_evaluation(self._evaluate(ref, data, target, decision=policy))
        if policy is not None or target is not None:
            raise InvalidArgument("`target`, `priors`, `costs` and `reject_cost` need `data`.")
        return to_evaluation(self._transport.call("GetValidation", api.GetModelRequest(ref=text_of(ref))))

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
        """Whether one version is really better than another, by a paired test on the same labelled rows.

        Both are judged by the priors and costs that either stores. If those differ, give the ones to use.
        """
        policy = decision(priors, costs, reject_cost)
        return to_comparison(self._evaluate(first, data, target, against=text_of(second), decision=policy))

    def report(
        self,
        ref: Ref,
        path: FilePath | None = None,
        *,
        data: Any = None,
        target: Any = None,
        columns: Sequence[str] | None = None,
    ) -> str:
        """One self-contained HTML page about a version, which is also written to `path`. It needs the report extra.

        With `data`, its scores are on those rows. `columns` names the two for the decision regions.
        """
        require_extra("report")
        from vicinal.files.writing import whole_or_not_at_all
        from vicinal.report import render
        from vicinal.report.regions import Profile

        model = self.get_model(ref)
        own = self._transport.call("GetValidation", api.GetModelRequest(ref=model.ref))
        profiles = [Profile.of(each) for each in own.profiles]
        quality = to_evaluation(own) if data is None else self.evaluate(model, data, target)
        page = render(
            cast("Client", self), model, quality, profiles, None if columns is None else list(columns), data is not None
        )
        if path is not None:
            with whole_or_not_at_all(path) as file:
                file.write(page.encode())
        return page

    def _evaluate(self, ref: Ref, data: Any, target: Any, **fields: Any) -> api.Evaluation:
        source, target = self._labelled_rows(ref, data, target)

        def requests() -> Iterator[api.EvaluateRequest]:
            for _, cells in parts(source.cells):
                message = api.EvaluateRequest(ref=text_of(ref), target=target, **fields)
                write_table(message.table, source.names, cells)
                yield message

        reply = self._transport.send("Evaluate", requests)
        for warning in source.warnings:
            if warning.code != "empty_rows":
                reply.warnings.add(**vars(warning))
        return reply
