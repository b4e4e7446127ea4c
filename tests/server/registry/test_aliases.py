"""These tests cover aliases, rollbacks, deletion, retention and tags, through every kind of client."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import vicinal
from tests.support.models import constant


@pytest.fixture
def train_versions(client, name):
    """Return a function that trains versions, each of which predicts its own number."""

    def train(count, **options):
        for _ in range(count):
            number = max((model.version for model in client.list_models(name)), default=0) + 1
            client.train(name, constant(f"v{number}"), "y", validation=None, **options)

    return train


def served_version(client, ref):
    """Return the version that answers for a reference, having checked that the answer is really that version's."""
    answer = client.predict(ref, [[0]])
    assert answer.values[0] == f"v{answer.version}"
    return answer.version


def stored_versions(client, name):
    return [model.version for model in client.list_models(name)]


def test_an_alias_serves_its_version_and_the_bare_name_the_newest(client, name, train_versions):
    train_versions(2)
    client.set_alias(f"{name}:1", "live")
    assert served_version(client, f"{name}@live") == 1
    assert served_version(client, name) == 2
    move = client.set_alias(name, "live")
    assert (move.previous, move.version) == (1, 2)
    assert served_version(client, f"{name}@live") == 2
    assert [model.aliases for model in client.list_models(name)] == [[], ["live"]]
    client.remove_alias(name, "live")
    with pytest.raises(vicinal.NotFound):
        served_version(client, f"{name}@live")


def test_rollback_walks_backwards_and_does_not_toggle(client, name, train_versions):
    train_versions(3, alias="live")
    client.set_alias(f"{name}:3", "live")
    assert client.rollback(name, "live").version == served_version(client, f"{name}@live") == 2
    train_versions(1, alias="live")
    assert client.rollback(name, "live").version == 2
    assert client.rollback(name, "live").version == 1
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
    for move in history:
        assert "@" in move.actor
        assert abs(datetime.now(UTC) - move.time) < timedelta(minutes=10)


def test_of_concurrent_compare_and_sets_exactly_one_wins(client, name, train_versions):
    train_versions(5)
    client.set_alias(f"{name}:1", "live", expected=0)

    def promote(version):
        try:
            return client.set_alias(f"{name}:{version}", "live", expected=f"{name}:1").version
        except vicinal.Aborted as error:
            assert "was expected at version 1" in str(error)
            return None

    with ThreadPoolExecutor(4) as pool:
        winners = [version for version in pool.map(promote, range(2, 6)) if version is not None]
    assert winners == [served_version(client, f"{name}@live")]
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
    assert stored_versions(client, name) == [1]
    model = client.train(name, table, "y")
    with pytest.raises(vicinal.FailedPrecondition, match=difference):
        client.set_alias(model, "live")
    assert client.set_alias(model, "live", force=True).version == model.version
    assert client.rollback(name, "live").version == 1


def test_fewer_columns_and_new_classes_are_not_breaking_changes(client, name):
    client.train(name, {"a": [1, 2], "b": [1, 2], "y": ["p", "q"]}, "y", alias="live")
    assert client.train(name, {"b": [1, 2], "y": ["p", "r"]}, "y", alias="live").aliases == ["live"]


def test_deleting_the_target_of_an_alias_or_its_rollback_needs_force(client, name, train_versions):
    train_versions(3, alias="live")
    for ref, options, reason in [
        (f"{name}:3", {}, "points at"),
        (f"{name}:2", {}, "rollback"),
        (name, {"all": True}, "points at"),
    ]:
        with pytest.raises(vicinal.FailedPrecondition, match=reason):
            client.delete_model(ref, **options)
    assert client.delete_model(f"{name}:2", force=True) == [2]
    with pytest.raises(vicinal.FailedPrecondition, match="rollback"):
        client.delete_model(f"{name}:1")
    assert client.rollback(name, "live").version == 1
    assert client.delete_model(name, all=True, force=True) == [1, 3]
    assert client.history(name)[-1].action == "remove"


def test_deleting_needs_a_fixed_version_and_numbers_are_never_reused(client, name, train_versions):
    train_versions(2)
    assert served_version(client, name) == served_version(client, f"{name}:2") == 2
    for ref, options in [(name, {}), (f"{name}@live", {}), (f"{name}:1", {"all": True})]:
        with pytest.raises(vicinal.InvalidArgument):
            client.delete_model(ref, **options)
    client.delete_model(f"{name}:2")
    assert served_version(client, name) == 1
    with pytest.raises(vicinal.NotFound):
        served_version(client, f"{name}:2")
    with pytest.raises(vicinal.NotFound):
        client.delete_model(f"{name}:2")
    client.delete_model(name, all=True)
    assert client.train(name, constant("v3"), "y").version == served_version(client, name) == 3


def test_retention_prunes_after_every_change_and_keeps_what_aliases_need(client, name, train_versions):
    train_versions(3, alias="live")
    train_versions(3)
    assert stored_versions(client, name) == [1, 2, 3, 4, 5, 6]
    assert client.set_retention(name, 2) == [1, 4]
    train_versions(1)
    assert stored_versions(client, name) == [2, 3, 6, 7]
    client.set_alias(name, "live")
    assert stored_versions(client, name) == [3, 6, 7]
    assert client.get_model(name).keep_last == 2
    client.set_retention(name, None)
    train_versions(2)
    assert stored_versions(client, name) == [3, 6, 7, 8, 9]
    with pytest.raises(vicinal.InvalidArgument, match="at least 1"):
        client.set_retention(name, 0)


def test_tags_can_be_changed_and_filter_listings(client, name, train_versions):
    quoted = 'it\'s 100% "ok"; --'
    train_versions(2, tags={"run": name, "note": quoted})
    client.train(name, {"x": [1, 2], "y": [0.5, 1]}, "y", tags={"run": name})
    assert client.set_tags(f"{name}:1", {"note": None, "é": "1"}).tags == {"run": name, "é": "1"}

    def listed(**filters):
        return [model.version for model in client.list_models(**filters)]

    assert listed(tags={"run": name}) == listed(name=name, algorithm="knn") == [1, 2, 3]
    assert listed(tags={"run": name, "note": quoted}) == [2]
    assert listed(name=name, task="regression") == [3]
    assert listed(name=name, tags={"run": "%"}) == []
