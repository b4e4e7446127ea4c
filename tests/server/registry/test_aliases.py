from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import vicinal
from tests.support.models import constant


@pytest.fixture
def versions(client, name):
    """Trains versions that each answer with their own number."""

    def train(count, **options):
        for _ in range(count):
            number = max((model.version for model in client.list_models(name)), default=0) + 1
            client.train(name, constant(f"v{number}"), "y", validation=None, **options)

    return train


def answering(client, ref):
    answer = client.predict(ref, [[0]])
    assert answer.values[0] == f"v{answer.version}"
    return answer.version


def kept(client, name):
    return [model.version for model in client.list_models(name)]


def test_an_alias_serves_its_version_and_the_bare_name_the_newest(client, name, versions):
    versions(2)
    client.set_alias(f"{name}:1", "live")
    assert (answering(client, f"{name}@live"), answering(client, name)) == (1, 2)
    move = client.set_alias(name, "live")
    assert (move.previous, move.version, answering(client, f"{name}@live")) == (1, 2, 2)
    assert [model.aliases for model in client.list_models(name)] == [[], ["live"]]
    client.remove_alias(name, "live")
    with pytest.raises(vicinal.NotFound):
        answering(client, f"{name}@live")


def test_rollback_walks_backwards_and_does_not_toggle(client, name, versions):
    versions(3, alias="live")
    client.set_alias(f"{name}:3", "live")
    assert client.rollback(name, "live").version == answering(client, f"{name}@live") == 2
    versions(1, alias="live")
    assert [client.rollback(name, "live").version for _ in "12"] == [2, 1]
    with pytest.raises(vicinal.FailedPrecondition, match="no earlier one"):
        client.rollback(name, "live")
    history = client.history(name)
    assert [(move.action, move.previous, move.version) for move in history] == [
        ("set", None, 1),
        ("set", 1, 2),
        ("set", 2, 3),
        ("set", 3, 3),
        ("rollback", 3, 2),
        ("set", 2, 4),
        ("rollback", 4, 2),
        ("rollback", 2, 1),
    ]
    assert all("@" in move.actor and abs(datetime.now(UTC) - move.time) < timedelta(minutes=10) for move in history)


def test_of_racing_compare_and_sets_one_wins(client, name, versions):
    versions(5)
    client.set_alias(f"{name}:1", "live", expected=0)

    def promote(version):
        try:
            return client.set_alias(f"{name}:{version}", "live", expected=f"{name}:1").version
        except vicinal.Aborted as error:
            assert "was expected at version 1" in str(error)

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(promote, range(2, 6)))
    assert answering(client, f"{name}@live") == winner
    with pytest.raises(vicinal.Aborted):
        client.rollback(name, "live", expected=1)


@pytest.mark.parametrize(
    ("table", "difference"),
    [
        ({"a": [1, 2], "b": [1, 2], "c": [1, 2], "y": ["p", "q"]}, "newly requires 'c'"),
        ({"a": ["u", "v"], "b": [1, 2], "y": ["p", "q"]}, "'a' changes from numeric to categorical"),
        ({"a": [1, 2], "b": [1, 2], "y": [0.5, 1]}, "from classification to regression"),
        ({"a": [1, 2], "b": [1, 2], "y": [True, False]}, "labels change their type"),
        ({"b": [1, 2], "a": [1, 2], "y": ["p", "q"]}, "another order"),
    ],
)
def test_a_move_that_would_break_callers_needs_force(client, name, table, difference):
    client.train(name, {"a": [1, 2], "b": [1, 2], "y": ["p", "q"]}, "y", alias="live")
    with pytest.raises(vicinal.FailedPrecondition, match=difference):
        client.train(name, table, "y", alias="live")
    assert kept(client, name) == [1]
    model = client.train(name, table, "y")
    with pytest.raises(vicinal.FailedPrecondition, match=difference):
        client.set_alias(model, "live")
    assert client.set_alias(model, "live", force=True).version == model.version
    assert client.rollback(name, "live").version == 1


def test_fewer_columns_and_new_classes_break_no_named_caller(client, name):
    client.train(name, {"a": [1, 2], "b": [1, 2], "y": ["p", "q"]}, "y", alias="live")
    assert client.train(name, {"b": [1, 2], "y": ["p", "r"]}, "y", alias="live").aliases == ["live"]


def test_what_an_alias_needs_is_not_deleted_by_accident(client, name, versions):
    versions(3, alias="live")
    for ref, options, words in [
        (f"{name}:3", {}, "points at"),
        (f"{name}:2", {}, "rollback"),
        (name, {"all": True}, "points at"),
    ]:
        with pytest.raises(vicinal.FailedPrecondition, match=words):
            client.delete_model(ref, **options)
    assert client.delete_model(f"{name}:2", force=True) == [2]
    with pytest.raises(vicinal.FailedPrecondition, match="rollback"):
        client.delete_model(f"{name}:1")
    assert client.rollback(name, "live").version == 1
    assert client.delete_model(name, all=True, force=True) == [1, 3]
    assert client.history(name)[-1].action == "remove"


def test_deleting_needs_a_fixed_version_and_numbers_are_never_reused(client, name, versions):
    versions(2)
    assert answering(client, name) == answering(client, f"{name}:2") == 2
    for ref, options in [(name, {}), (f"{name}@live", {}), (f"{name}:1", {"all": True})]:
        with pytest.raises(vicinal.InvalidArgument):
            client.delete_model(ref, **options)
    client.delete_model(f"{name}:2")
    assert answering(client, name) == 1
    for gone in (lambda: answering(client, f"{name}:2"), lambda: client.delete_model(f"{name}:2")):
        with pytest.raises(vicinal.NotFound):
            gone()
    client.delete_model(name, all=True)
    assert client.train(name, constant("v3"), "y").version == answering(client, name) == 3


def test_retention_prunes_from_then_on_and_spares_what_aliases_need(client, name, versions):
    versions(3, alias="live")
    versions(3)
    assert kept(client, name) == [1, 2, 3, 4, 5, 6]
    assert client.set_retention(name, 2) == [1, 4]
    versions(1)
    assert kept(client, name) == [2, 3, 6, 7]
    client.set_alias(name, "live")
    assert kept(client, name) == [3, 6, 7]
    assert client.get_model(name).keep_last == 2
    client.set_retention(name, None)
    versions(2)
    assert kept(client, name) == [3, 6, 7, 8, 9]
    with pytest.raises(vicinal.InvalidArgument, match="at least 1"):
        client.set_retention(name, 0)


def test_tags_change_and_filter(client, name, versions):
    quoted = 'it\'s 100% "ok"; --'
    versions(2, tags={"run": name, "note": quoted})
    client.train(name, {"x": [1, 2], "y": [0.5, 1]}, "y", tags={"run": name})
    assert client.set_tags(f"{name}:1", {"note": None, "é": "1"}).tags == {"run": name, "é": "1"}

    def listed(**filters):
        return [model.version for model in client.list_models(**filters)]

    assert listed(tags={"run": name}) == listed(name=name, algorithm="knn") == [1, 2, 3]
    assert listed(tags={"run": name, "note": quoted}) == [2]
    assert listed(name=name, task="regression") == [3]
    assert listed(name=name, tags={"run": "%"}) == []
