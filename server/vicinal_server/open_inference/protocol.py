"""Its messages, in a pool of their own: other packages put the same names in the default one."""

from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

POOL = DescriptorPool()
POOL.Add(FileDescriptorSet.FromString(files(__package__).joinpath("inference.binpb").read_bytes()).file[0])

INFERENCE = POOL.FindServiceByName("inference.GRPCInferenceService")


def reply_of(method: str) -> Any:
    return GetMessageClass(INFERENCE.methods_by_name[method].output_type)
