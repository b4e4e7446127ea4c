"""The protocol's service and messages, and its way of naming a version.

The messages have a descriptor pool of their own, since other packages put the same names in the default one.
"""

from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

_DESCRIPTORS = FileDescriptorSet.FromString(files(__package__).joinpath("inference.binpb").read_bytes())

POOL = DescriptorPool()
POOL.Add(_DESCRIPTORS.file[0])

INFERENCE = POOL.FindServiceByName("inference.GRPCInferenceService")


def reply_class(method: str) -> Any:
    """Return the class of a method's reply."""
    return GetMessageClass(INFERENCE.methods_by_name[method].output_type)


def to_ref(name: str, version: str) -> str:
    """Return the reference for a model's name and version. The version is a number, an alias, or empty."""
    if not version:
        return name
    return f"{name}:{version}" if version.isdecimal() else f"{name}@{version}"
