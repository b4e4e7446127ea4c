"""An evaluation notices the rows that were added to a model that keeps none."""

import numpy as np
import pytest

from vicinal_models.core.state import pack
from vicinal_models.storage.fingerprints import SKETCH_SIZE, Fingerprints, hashes_of

POINTS = np.random.default_rng(0).normal(size=(3000, 3))
LABELS = POINTS[:, 0] > 0


@pytest.mark.parametrize("algorithm", ["naive_bayes", "logistic", "perceptron"])
def test_added_rows_are_noticed(local, name, algorithm, tmp_path):
    def seen(ref, start, stop):
        return local.evaluate(ref, POINTS[start:stop], LABELS[start:stop]).seen

    trained = local.train(name, POINTS[:500], LABELS[:500], algorithm=algorithm)
    for start in range(500, 1500, 100):
        local.add_rows(name, POINTS[start : start + 100], LABELS[start : start + 100])
    local.export_model(name, tmp_path / "model")
    for ref in (name, local.import_model(tmp_path / "model", f"{name}-copy")):
        fractions = [
            seen(ref, *rows) for rows in [(0, 500), (500, 600), (510, 530), (0, 1500), (1000, 2000), (1500, 3000)]
        ]
        assert fractions == pytest.approx([1, 1, 1, 1, 0.5, 0], abs=0.01)
    assert seen(trained, 500, 1500) == 0


def test_storage_stays_bounded_over_many_updates():
    rng = np.random.default_rng(0)
    prints = Fingerprints.of(rng.normal(size=(100_000, 2)))
    updates = [hashes_of(rng.normal(size=(size, 2))) for size in [3000] * 100 + [1] * 100]
    for hashes in updates:
        before, prints = pack(prints.to_state(), {}), prints.including(hashes)
    after = pack(prints.to_state(), segments := {})
    assert after.total_bytes() < 8.1 * SKETCH_SIZE
    assert sum(len(segments[digest]) for digest in after.digests() - before.digests()) < 2000
    fresh = hashes_of(rng.normal(size=(3000, 2)))
    fractions = [prints.fraction_seen(each) for each in (updates[0], np.concatenate(updates[-90:]), fresh)]
    assert fractions == pytest.approx([1, 1, 0], abs=0.01)


def test_rows_that_are_added_again_count_once_and_chance_matches_not_at_all():
    prints = Fingerprints.of(POINTS[:1000])
    for rows in (POINTS[:500], POINTS[1000:1500], POINTS[1000:1500], POINTS[1000:1400]):
        prints = prints.including(hashes_of(rows))
    assert prints.fraction_seen(hashes_of(POINTS)) == pytest.approx(0.5, abs=0.01)
    coarse = np.round(POINTS)
    prints = Fingerprints.of(coarse[:20])
    for row in range(20, 1500):
        prints = prints.including(hashes_of(coarse[row, None]))
    assert prints.fraction_seen(hashes_of(coarse[1500:])) == 0


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_rows_beyond_the_range_of_float32_are_told_apart(unit):
    prints = Fingerprints.of(POINTS[:1000] * unit)
    assert [prints.fraction_seen(hashes_of(rows * unit)) for rows in (POINTS[:500], POINTS[1000:2000])] == [1, 0]
