"""What every algorithm in the catalogue must do, for each task that it declares."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.models import assert_damage_is_refused, fit, memory, neighbors, packed, predict, probabilities, raw
from tests.support.servers import Server
from vicinal_models.algorithms.capabilities import AcceptsWeights, ExplainedByEvidence, Explainer, Searchable
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.evaluation.decision import DecisionPolicy
from vicinal_models.serving.explaining import explain
from vicinal_models.serving.model import Model
from vicinal_models.serving.predicting import predict_rows

SUPERVISED = ("classification", "regression")
# Every task that gives predictions. A lookup only finds neighbours.
PREDICTORS = [(name, task) for name, algorithm in ALGORITHMS.items() for task in algorithm.tasks if task != "lookup"]

every = pytest.mark.parametrize(("algorithm", "task"), PREDICTORS)
classifiers = pytest.mark.parametrize(
    "algorithm", [name for name, algorithm in ALGORITHMS.items() if "classification" in algorithm.tasks]
)
searchers = pytest.mark.parametrize(
    ("algorithm", "task"),
    [(name, each.tasks[0]) for name, each in ALGORITHMS.items() if issubclass(each, Searchable)],
)


def sample(task, rows=240, seed=0):
    """Return a table with a column of each kind, and a target that depends on them. Clustering has no target."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    if task == "clustering":
        signal = np.where(signal > 0, 2.0, -2.0)
    table = pd.DataFrame(
        {
            "length": 50 + 10 * (signal + rng.normal(0, 0.1, rows)),
            "mass": 3000 + 500 * (signal + rng.normal(0, 0.2, rows)),
            "colour": np.where(signal + rng.normal(0, 0.3, rows) > 0, "red", "blue"),
            "ringed": signal + rng.normal(0, 0.3, rows) > 0.5,
            "size": pd.cut(signal, [-9, -0.5, 0.5, 9], labels=["small", "medium", "large"]),
            "seen": pd.to_datetime(1.7e9 + 1e7 * (signal + rng.normal(0, 0.3, rows)), unit="s"),
        }
    )
    if task == "clustering":
        return table, None
    if task == "classification":
        return table, np.array(["low", "middle", "high"])[np.digitize(signal, [-0.5, 0.5])]
    return table, 3 * signal + 10


def answers(model, table):
    """Return a model's fullest answers as numbers: probabilities, predicted values or cluster numbers."""
    if model.record.task == "classification":
        return probabilities(model, table)
    return predict(model, table).astype(float)


def quality(model, table):
    """Return the held-out accuracy or R²; or, for clusters, their agreement with the two groups in `table`."""
    if model.record.task == "clustering":
        return adjusted_rand_score(table["size"], predict(model, table))
    return model.record.metrics["accuracy" if model.record.task == "classification" else "r2"]


@every
def test_it_learns(algorithm, task):
    table, target = sample(task)
    assert quality(fit(table, target, algorithm=algorithm, validation="auto"), table) > 0.8


@every
def test_a_seed_repeats(algorithm, task):
    options = {"algorithm": algorithm, "seed": 7, "validation": 3 if task in SUPERVISED else None}
    first, segments = packed(*sample(task), **options)
    second, again = packed(*sample(task), **options)
    assert (first.state, segments, first.record.metrics) == (second.state, again, second.record.metrics)


@pytest.mark.slow
def test_every_model_answers_the_same_after_a_restart_with_another_thread_count(db, monkeypatch):
    queries = sample("regression", 5000, seed=1)[0]

    def ask(client):
        replies = [
            client.predict(f"{name}-{task}", queries, probabilities=task == "classification")
            for name, task in PREDICTORS
        ]
        return [reply.to_pandas().to_dict("list") for reply in replies]

    monkeypatch.setenv("VICINAL_THREADS", "1")
    with Server(db) as server, server.client() as client:
        for name, task in PREDICTORS:
            client.train(f"{name}-{task}", *sample(task), algorithm=name, validation=None)
        before = ask(client)
        server.kill()
        monkeypatch.setenv("VICINAL_THREADS", "4")
        server.start()
        assert ask(client) == before


@every
def test_a_row_alone_equals_that_row_in_a_batch(algorithm, task):
    model, queries = fit(*sample(task), algorithm=algorithm), sample(task, 30, seed=1)[0]
    alone = np.concatenate([answers(model, [row]) for row in queries.to_dict("records")])
    assert alone == pytest.approx(answers(model, queries), rel=1e-9, abs=1e-12)


@classifiers
def test_probabilities_are_finite_sum_to_one_and_give_the_label(algorithm):
    model, queries = fit(*sample("classification"), algorithm=algorithm), sample("classification", 30, seed=1)[0]
    queries.loc[:5, "length"] = [1e12, -1e12, 1e100, -1e100, 0, np.nan]
    labels, found = predict_rows(model, raw(queries), True).estimate
    assert (found >= 0).all() and found.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(found[np.arange(len(labels)), labels], found.max(axis=1))


@every
def test_missing_values(algorithm, task):
    table, target = sample(task)
    table = table.astype({"ringed": "boolean"}).mask(np.random.default_rng(2).random(table.shape) < 0.1)
    model = fit(table, target, algorithm=algorithm)
    assert np.isfinite(answers(model, table)).all()
    assert np.isfinite(answers(model, [dict.fromkeys(table)])).all()


@every
def test_an_unseen_category_gets_an_answer_and_a_warning(algorithm, task):
    table, target = sample(task)
    model, queries = fit(table, target, algorithm=algorithm), table[:4].assign(colour="green", size="huge")
    assert np.isfinite(answers(model, queries)).all()
    warnings = predict_rows(model, raw(queries), False).warnings
    assert [(each.code, each.column, each.rows) for each in warnings] == [
        ("unseen_category", "colour", 4),
        ("unseen_category", "size", 4),
    ]


@every
def test_constant_columns(algorithm, task):
    table, target = sample(task)
    table = table.assign(zero=0.0, same="x")
    model = fit(table, target, algorithm=algorithm, validation="auto")
    assert quality(model, table) > 0.8
    assert np.isfinite(answers(model, table.assign(zero=5.0))).all()
    only = fit({"zero": [0.0] * len(table)}, target, algorithm=algorithm)
    assert np.isfinite(answers(only, {"zero": [0.0, 1.0]})).all()


@classifiers
def test_one_class(algorithm):
    table, _ = sample("classification")
    model = fit(table, ["only"] * len(table), algorithm=algorithm, validation="auto")
    assert set(predict(model, table)) == {"only"}
    assert (probabilities(model, table) == 1).all()


@classifiers
def test_a_class_with_one_row(algorithm):
    table, labels = sample("classification")
    model = fit(table, ["rare", *labels[1:].tolist()], algorithm=algorithm, validation="auto")
    assert model.record.classes == ["high", "low", "middle", "rare"]
    assert probabilities(model, table).sum(axis=1) == pytest.approx(1)


@pytest.mark.slow
@classifiers
@pytest.mark.parametrize("labels", [["1", "é"], [False, True], [2**53, 2**53 + 1], [-1.0, 0.5]], ids=str)
def test_label_types_survive(algorithm, labels, remote, name):
    table, signal = sample("regression")
    target = [labels[int(high)] for high in signal > 10]
    model = remote.train(name, table, target, algorithm=algorithm, task="classification")
    assert list(map(repr, model.classes)) == list(map(repr, labels))
    for queries in (table, table[:20].drop(columns="seen").assign(seen=None).to_dict("records")):
        assert set(map(repr, remote.predict(name, queries).values.tolist())) == set(map(repr, labels))


@every
def test_a_change_of_units_changes_nothing(algorithm, task):
    (table, target), queries = sample(task), sample(task, 50, seed=1)[0]

    def converted(frame):
        return frame.assign(length=frame.length * 1e-7 / 2.54, mass=frame.mass * 1800 + 32)

    # Rounding steers SMO's path, so its answers are the same only to its tolerance.
    options = {"algorithm": algorithm, "params": {"tolerance": 1e-9} if algorithm == "svm" else {}}
    expected = answers(fit(table, target, **options), queries)
    model = fit(converted(table), target, **options)
    assert answers(model, converted(queries)) == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("algorithm", "task"), [(name, each.tasks[0]) for name, each in ALGORITHMS.items() if each.tasks[0] in SUPERVISED]
)
def test_weights_are_heeded_or_refused(algorithm, task):
    """Each row comes twice, once with a wrong target and almost no weight."""
    (table, target), (queries, truth) = sample(task), sample(task, seed=1)
    doubled = pd.concat([table.assign(w=1.0), table.assign(w=1e-6)])
    wrong = np.full(len(target), "low") if task == "classification" else 20 - target
    arguments = {"algorithm": algorithm, "weight_column": "w"}
    if not issubclass(ALGORITHMS[algorithm], AcceptsWeights):
        with pytest.raises(InputError, match="cannot use weights"):
            fit(doubled, np.concatenate([target, wrong]), **arguments)
        return
    found = predict(fit(doubled, np.concatenate([target, wrong]), **arguments), queries)
    assert (
        np.mean(found == truth) if task == "classification" else 1 - np.mean((found - truth) ** 2) / truth.var()
    ) > 0.8


@classifiers
def test_costs_give_the_decision_of_least_risk(algorithm):
    model, queries = fit(*sample("classification"), algorithm=algorithm), sample("classification", 200, seed=1)[0]
    costs = np.array([[0, 1, 9], [1, 0, 1], [1, 1, 0.0]])
    answer = predict_rows(model, raw(queries), False, model.rule(DecisionPolicy(costs={"high": {"middle": 9}})))
    risks = probabilities(model, queries) @ costs
    assert answer.extras["risk"] == pytest.approx(risks.min(axis=1))
    assert risks[np.arange(200), answer.estimate.values] == pytest.approx(risks.min(axis=1))


@searchers
def test_a_stored_row_is_its_own_nearest_neighbour(algorithm, task):
    table, target = sample(task)
    found = neighbors(fit(table, target, algorithm=algorithm), table, 3)
    assert found.ids[:, 0].tolist() == list(range(len(table)))
    assert (np.diff(found.distances) >= 0).all()


@every
def test_state_that_does_not_fit_is_refused_before_a_kernel_sees_it(algorithm, task):
    assert_damage_is_refused(*packed(*sample(task), algorithm=algorithm))


@every
def test_its_memory_is_counted(algorithm, task):
    manifest, segments = packed(*sample(task), algorithm=algorithm)
    stored = manifest.state.total_bytes()
    assert stored / 2 < memory(Model.load(manifest, segments.__getitem__)) < 10 * stored + 100_000


@every
def test_an_explanation_adds_up_to_the_answer(algorithm, task):
    table, target = sample(task)
    model, queries = fit(table, target, algorithm=algorithm), table[:6].assign(mass=[np.nan, *table.mass[1:6]])
    found, expected = explain(model, raw(queries)), answers(model, queries)
    assert np.array_equal(found.answers, predict_rows(model, raw(queries), False).estimate.values)
    if found.contributions is None:
        votes = [[(each["vote"], each["target"]) for each in row["neighbors"]] for row in found.evidence]
        if task == "regression":
            assert np.allclose([sum(vote * own for vote, own in row) for row in votes], expected)
        else:
            totals = [
                [sum(vote for vote, own in row if own == label) for label in model.record.classes] for row in votes
            ]
            assert np.allclose(totals, expected)
        return
    assert np.allclose(found.contributions.sum(axis=1), found.scores) and found.contributions[:, :-1].any()
    rows = np.arange(6)
    if found.unit == "log odds":
        assert np.allclose(np.exp(-found.scores), expected[rows, found.rivals] / expected[rows, found.labels])
    elif found.unit == "membership":
        assert (found.scores == 1).all()
    elif found.unit != "margin":
        assert np.allclose(found.scores, expected if task == "regression" else expected[rows, found.labels])


def explained_score(model, explanation, table):
    """Work out, from predictions alone, the score that `explanation` is about, for the rows of `table`."""
    found = answers(model, table)
    rows = np.arange(len(table))
    if explanation.unit == "target":
        return found
    if explanation.unit == "membership":
        clusters = np.array(model.record.classes)[explanation.labels]
        return (found == clusters).astype(float)
    if explanation.unit == "probability":
        return found[rows, explanation.labels]
    if explanation.unit == "log odds":
        return np.log(found[rows, explanation.labels] / found[rows, explanation.rivals])
    # A margin is a difference of raw scores, which only the predictor itself gives.
    encoded, _ = model.encoder.encode(raw(table))
    scores = model.predictor.predict(encoded, True).probabilities
    return scores[rows, explanation.labels] - scores[rows, explanation.rivals]


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [(name, task) for name, task in PREDICTORS if not issubclass(ALGORITHMS[name], Explainer | ExplainedByEvidence)],
)
def test_perturbation_gives_each_column_its_shapley_value(algorithm, task):
    """Contributions from perturbation add up by construction, so each is checked by itself.

    Two columns have only two orders, so the values must be exact. An algorithm that is declared `Additive` tries only
    one order, and fails here if it is not.
    """
    table, target = sample(task)
    table = table[["length", "mass"]]
    model = fit(table, target, algorithm=algorithm)
    # The columns disagree with each other, so that neither explains everything.
    queries = pd.DataFrame({"length": table.length[:8].to_numpy(), "mass": table.mass[8:16].to_numpy()})
    found = explain(model, raw(queries))

    both = explained_score(model, found, queries)
    only_length = explained_score(model, found, queries.assign(mass=np.nan))
    only_mass = explained_score(model, found, queries.assign(length=np.nan))
    neither = explained_score(model, found, queries.assign(length=np.nan, mass=np.nan))
    length = ((only_length - neither) + (both - only_mass)) / 2
    mass = ((only_mass - neither) + (both - only_length)) / 2
    assert np.abs(length).max() > 1e-3
    # A row with either column missing is in no cluster, so there the two values are equal.
    if task != "clustering":
        assert np.abs(length - mass).max() > 1e-3
    assert found.contributions == pytest.approx(np.column_stack([length, mass, neither]), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("algorithm", ["bayesian_svm", "svm", "gaussian_mixture", "kmeans_prototypes"])
def test_a_fit_for_each_class_can_be_stopped_between_classes(algorithm):
    """A job is cancelled, and a trial of `auto` runs out of time, only where the fit reports its progress."""
    points = np.random.default_rng(0).normal(size=(400, 2))
    labels = np.arange(400) % 40
    model = fit(points[:80], labels[:80].astype(str), algorithm=algorithm, calibrate=False)
    kind = ALGORITHMS[algorithm]
    table = Table(model.record.columns, points)
    params, _ = kind.prepare(kind.Params.parse({}), model.record.columns, model.task)
    reports = []
    kind.fit(params, table, Target(labels.astype(np.int32), model.task), Context(report=reports.append))
    assert len(reports) >= 40
