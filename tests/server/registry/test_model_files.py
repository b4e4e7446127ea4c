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
    assert (moved.aliases, client.import_model(tmp_path / "model").name) == ([], name)


def test_a_model_of_many_segments_moves(remote, name, tmp_path):
    points = np.random.default_rng(0).normal(size=(700_000, 4))
    remote.export_model(remote.train(name, points, points[:, 0], validation=None), tmp_path / "model")
    assert remote.neighbors(remote.import_model(tmp_path / "model"), points[-1:]).ids[0, 0] == 699_999


def file_with(change=lambda manifest: None, segments=None):
    """A file whose checksums are all right, whatever it holds."""
    manifest, contents = packed(LINE, "y")
    content = json.loads(manifest.to_bytes())
    change(content)
    header = model_file.Header(name="m", version=1, tags={})
    return b"".join(model_file.write(header, json.dumps(content).encode(), segments or contents.values()))


class RunsWhenLoaded:
    def __reduce__(self):
        return os.mkdir, ("/unpickled/never",)


GOOD = file_with
REFUSED = {
    "pickle": (lambda: pickle.dumps(RunsWhenLoaded()), "not a Vicinal model file"),
    "empty": (bytes, "not a Vicinal model file"),
    "cut short": (lambda: GOOD()[:-40], "checksum"),
    "extended": (lambda: GOOD() + b"\n", "checksum"),
    "newer file": (lambda: b"VICINAL\x02" + GOOD()[8:], "newer"),
    "newer manifest": (lambda: file_with(lambda m: m.update(format=m["format"] + 1, extra=1)), "newer"),
    "unknown algorithm": (lambda: file_with(lambda m: m["record"].update(algorithm="os.system")), "no algorithm"),
    "other segments": (lambda: file_with(segments=[b"junk"]), "inconsistent"),
    "too few classes": (lambda: file_with(lambda m: m["record"]["classes"].pop()), "inconsistent"),
    "a column more": (
        lambda: file_with(lambda m: m["record"]["columns"].append({"name": "z", "kind": "numeric"})),
        "inconsistent",
    ),
    "k not settled": (lambda: file_with(lambda m: m["record"]["params"].update(k="auto")), "inconsistent"),
    "other row count": (lambda: file_with(lambda m: m["record"].update(rows=99)), "inconsistent"),
    "impossible seed": (lambda: file_with(lambda m: m["record"].update(seed=-1)), "inconsistent"),
    "no state": (lambda: file_with(lambda m: m.pop("state")), "inconsistent"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_file_is_refused_with_the_reason(remote, name, tmp_path, fault):
    make, reason = REFUSED[fault]
    (tmp_path / "model").write_bytes(make())
    with pytest.raises(vicinal.InvalidArgument, match=reason):
        remote.import_model(tmp_path / "model", name)
    assert not list(remote.list_models(name))


def test_every_flipped_byte_is_noticed():
    good = file_with()
    model_file.read(bytearray(good))
    for place in range(len(good)):
        data = bytearray(good)
        data[place] ^= 0x10
        with pytest.raises(vicinal.InvalidArgument):
            model_file.read(data)


def test_a_mangled_file_with_a_right_checksum_loads_or_is_refused():
    body, rng, refused = file_with()[:-32], np.random.default_rng(0), 0
    for _ in range(3000):
        data = bytearray(body)
        data[rng.integers(8, len(body))] = rng.choice(list(b'0159-"[{,e'))
        try:
            model_file.read(data + hashlib.sha256(data).digest())
        except vicinal.InvalidArgument:
            refused += 1
    assert refused > 2000
