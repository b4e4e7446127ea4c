"""Parsing a large request in pieces."""

import grpc
import numpy as np
import pytest
from google.protobuf.message import DecodeError

import vicinal
from tests.support.fuzzing import mangled
from vicinal.v1 import model_service_pb2 as api
from vicinal.v1.model_service_pb2_grpc import ModelServiceStub
from vicinal.wire.tables import write_table
from vicinal_server.rpc import parsing


@pytest.mark.parametrize("cells", [[[1.5, "a", None, 7, True]] * 40, np.ones((20, 5))], ids=["rows", "matrix"])
def test_parsing_in_pieces_agrees_with_protobuf(monkeypatch, cells):
    monkeypatch.setattr(parsing, "PIECE_BYTES", 30)
    request = api.PredictRequest(ref="m", probabilities=True, interval=0.5, min_revision=300)
    write_table(request.table, tuple("abcde"), cells)
    intact = request.SerializeToString()
    parse = parsing.make_parser(api.PredictRequest)
    assert parse(intact) == request

    rng = np.random.default_rng(0)
    for _ in range(1500):
        data = bytes(mangled(intact, rng))
        try:
            expected = api.PredictRequest.FromString(data)
        except DecodeError:
            with pytest.raises(vicinal.InvalidArgument):
                parse(data)
        else:
            assert parse(data).SerializeToString() == expected.SerializeToString()


def test_a_large_table_of_plain_rows_is_answered_like_its_matrix(server, remote, name):
    points = np.random.default_rng(0).normal(size=(20_000, 4))
    remote.train(name, points[:500], points[:500, 0], params={"k": 3}, validation=None)
    request = api.PredictRequest(ref=name)
    write_table(request.table, None, points.tolist())
    with grpc.insecure_channel(server.address) as channel:
        reply = ModelServiceStub(channel).Predict(request)
    assert [row.value.number for row in reply.predictions] == remote.predict(name, points).values.tolist()
