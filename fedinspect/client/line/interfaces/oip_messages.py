"""The messages of the Open Inference Protocol v2 that the line uses.

They live in a pool of their own, so that a program may also import a client with the same names.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "inference.GRPCInferenceService"
_NAMED = {1: "string name", 2: "string version"}
_TENSOR = {1: "string name", 2: "string datatype", 3: "int64[] shape"}
_CALL = {1: "string model_name", 2: "string model_version", 3: "string id"}
_MESSAGES: dict[str, dict[int, str]] = {
    "ServerLiveRequest": {},
    "ServerLiveResponse": {1: "bool live"},
    "ServerReadyRequest": {},
    "ServerReadyResponse": {1: "bool ready"},
    "ServerMetadataRequest": {},
    "ServerMetadataResponse": _NAMED,
    "ModelReadyRequest": _NAMED,
    "ModelReadyResponse": {1: "bool ready"},
    "ModelMetadataRequest": _NAMED,
    "ModelMetadataResponse": {
        1: "string name", 2: "string[] versions", 3: "string platform", 4: "Tensor[] inputs",
        5: "Tensor[] outputs",
    },
    "ModelInferRequest": _CALL | {
        5: "Tensor[] inputs", 6: "Tensor[] outputs", 7: "bytes[] raw_input_contents",
    },
    "ModelInferResponse": _CALL | {5: "Tensor[] outputs", 6: "bytes[] raw_output_contents"},
    # On the wire, each of the protocol's kinds of tensor is a part of this one.
    "Tensor": _TENSOR | {5: "Contents contents"},
    "Contents": {
        1: "bool[] bool_contents", 2: "int32[] int_contents", 3: "int64[] int64_contents",
        4: "uint32[] uint_contents", 5: "uint64[] uint64_contents", 6: "float[] fp32_contents",
        7: "double[] fp64_contents", 8: "bytes[] bytes_contents",
    },
}  # fmt: skip


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", package="inference", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.replace("[]", "").split()
            form = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_REPEATED" if "[]" in declaration else "LABEL_OPTIONAL"
            message.field.add(name=field_name, number=number, label=label, **form)
    built = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(kind) for name, kind in built.message_types_by_name.items()}


MESSAGES = _classes()
