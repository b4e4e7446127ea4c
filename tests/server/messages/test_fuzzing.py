"""Damaged tables and model files are either read or refused in words."""

import hashlib
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError

import vicinal
from tests.support.fuzzing import mangled
from tests.support.models import LINE, packed
from vicinal.v1 import table_pb2
from vicinal.wire.tables import read_table, write_table
from vicinal_server.messages import model_file

CHECKSUM_BYTES = 32


@pytest.mark.parametrize(
    "cells",
    [
        np.ones((3, 2)),
        [[1.5, "a"], [None, True]],
        pa.table({"s": [[[1.0]], None], "c": pa.array(["a", "b"]).dictionary_encode()}),
        pa.table({"x": [1.5, None], "t": ["é", ""]}),
    ],
    ids=["matrix", "rows", "nested", "plain"],
)
def test_fuzzed_tables_are_read_or_refused(cells):
    message = table_pb2.Table()
    write_table(message, ("a", "b"), cells)
    rng = np.random.default_rng(0)
    tables_read = 0
    for _ in range(4000):
        with suppress(DecodeError, vicinal.InvalidArgument, vicinal.ResourceExhausted):
            _, found = read_table(table_pb2.Table.FromString(bytes(mangled(message.SerializeToString(), rng))))
            if len(found):
                tables_read += 1
    assert 0 < tables_read < 4000


@pytest.mark.parametrize("algorithm", ["knn", "naive_bayes", "random_forest", "svm", "mlp", "bayes_net", "lvq"])
def test_fuzzed_model_files_are_loaded_or_refused(algorithm):
    """Each damaged file gets a correct checksum, so that the damage reaches the parser."""
    manifest, segments = packed(LINE | {"c": list("ababab")}, "y", algorithm=algorithm)
    header = model_file.Header(name="m", version=1, tags={})

    def body_with(manifest_bytes):
        return b"".join(model_file.write(header, manifest_bytes, segments.values()))[:-CHECKSUM_BYTES]

    intact = body_with(manifest.to_bytes())
    rng = np.random.default_rng(0)
    files_loaded = 0
    for attempt in range(900):
        body = mangled(intact, rng)
        # Two attempts in three damage only the manifest, and keep the frames whole.
        if attempt % 3:
            body = body_with(bytes(mangled(manifest.to_bytes(), rng)))
        with suppress(vicinal.InvalidArgument):
            model_file.read(bytearray(body + hashlib.sha256(body).digest()))
            files_loaded += 1
    assert 0 < files_loaded < 900
