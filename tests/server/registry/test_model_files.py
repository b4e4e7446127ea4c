"""These tests export and import model files, and check that bad files are refused."""

import hashlib
import json
import os
import pickle

import numpy as np
import pytest

import vicinal
from tests.support.data import PENGUINS
from tests.support.models import LINE, packed
from vicinal_server.messages import model_file


def test_a_model_moves_between_registries(client, local, name, tmp_path):
    original = local.train(name, PENGUINS, "species", tags={"team": "birds"}, alias="live")
    local.export_model(f"{name}@live", tmp_path / "model")
    moved = client.import_model(tmp_path / "model", f"{name}-moved")
    for field in ("schema", "metrics", "params", "tags", "data_hash", "classes"):
        assert getattr(moved, field) == getattr(original, field)
    assert client.neighbors(moved, PENGUINS).to_pandas().equals(local.neighbors(original, PENGUINS).to_pandas())
    assert moved.aliases == []
    assert client.import_model(tmp_path / "model").name == name


@pytest.mark.slow
def test_a_model_of_many_segments_survives_export_and_import(remote, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(700_000, 4))
    remote.export_model(remote.train(name, points, points[:, 0], validation=None), tmp_path / "model")
    assert remote.neighbors(remote.import_model(tmp_path / "model"), points[-1:]).ids[0, 0] == 699_999


def make_file(change=lambda manifest: None, segments=None):
    """Return a model file with correct checksums, after `change` has altered its manifest in place."""
    manifest, contents = packed(LINE, "y")
    manifest_json = json.loads(manifest.to_bytes())
    change(manifest_json)
    header = model_file.Header(name="m", version=1, tags={})
    return b"".join(model_file.write(header, json.dumps(manifest_json).encode(), segments or contents.values()))


class RunsWhenLoaded:
    """Unpickling this would call a function, which fails because the parent folder does not exist."""

    def __reduce__(self):
        return os.mkdir, ("/unpickled/never",)


# Each fault has a function that makes the file, and words that the error must contain.
BAD_FILES = {
    "pickle": (lambda: pickle.dumps(RunsWhenLoaded()), "not a Vicinal model file"),
    "empty": (bytes, "not a Vicinal model file"),
    "truncated": (lambda: make_file()[:-40], "checksum"),
    "extended": (lambda: make_file() + b"\n", "checksum"),
    "newer file": (lambda: b"VICINAL\x02" + make_file()[8:], "newer"),
    "newer manifest": (lambda: make_file(lambda m: m.update(format=m["format"] + 1, extra=1)), "newer"),
    "unknown algorithm": (lambda: make_file(lambda m: m["record"].update(algorithm="os.system")), "no algorithm"),
    "other segments": (lambda: make_file(segments=[b"junk"]), "inconsistent"),
    "too few classes": (lambda: make_file(lambda m: m["record"]["classes"].pop()), "inconsistent"),
    "an extra column": (
        lambda: make_file(lambda m: m["record"]["columns"].append({"name": "z", "kind": "numeric"})),
        "inconsistent",
    ),
    "k not resolved": (lambda: make_file(lambda m: m["record"]["params"].update(k="auto")), "inconsistent"),
    "other row count": (lambda: make_file(lambda m: m["record"].update(rows=99)), "inconsistent"),
    "impossible seed": (lambda: make_file(lambda m: m["record"].update(seed=-1)), "inconsistent"),
    "no state": (lambda: make_file(lambda m: m.pop("state")), "inconsistent"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_refused_with_the_reason(remote, name, tmp_path, fault):
    make, reason = BAD_FILES[fault]
    (tmp_path / "model").write_bytes(make())
    with pytest.raises(vicinal.InvalidArgument, match=reason):
        remote.import_model(tmp_path / "model", name)
    assert not list(remote.list_models(name))


def test_every_flipped_byte_is_noticed():
    good = make_file()
    model_file.read(bytearray(good))
    for index in range(len(good)):
        data = bytearray(good)
        data[index] ^= 0x10
        with pytest.raises(vicinal.InvalidArgument):
            model_file.read(data)


def test_a_corrupted_file_with_a_correct_checksum_loads_or_is_refused():
    # The file ends with the SHA-256 of all that comes before.
    body = make_file()[:-32]
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(3000):
        data = bytearray(body)
        data[rng.integers(8, len(body))] = rng.choice(list(b'0159-"[{,e'))
        try:
            model_file.read(data + hashlib.sha256(data).digest())
        except vicinal.InvalidArgument:
            refused += 1
    assert refused > 2000
