"""A parcel in SuperLink's object store: a small root of its own, over chunks that may be shared."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Mapping

from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.constant import HEAD_BODY_DIVIDER, HEAD_VALUE_DIVIDER

from fedinspect.federation.messages import Parcel

CHUNK_BYTES = 4 << 20
MAX_CHUNKS = 128
MAX_REQUEST_BYTES = CHUNK_BYTES + 4096
_POSITION_BYTES = 2
"""Each chunk starts with its position, so that no two of a parcel are equal."""

Objects = dict[str, bytes]


def _object(kind: str, children: Iterable[str], *body: bytes | memoryview) -> tuple[str, bytes]:
    head = HEAD_VALUE_DIVIDER.join((kind, ",".join(children), str(sum(map(len, body)))))
    content = b"".join((head.encode(), HEAD_BODY_DIVIDER, *body))
    return hashlib.sha256(content).hexdigest(), content


def chunks_of(parcel: Parcel) -> Objects:
    whole = memoryview(b"\n".join((parcel.header.encode(), parcel.payload)))
    starts = range(0, len(whole), CHUNK_BYTES)
    if len(starts) > MAX_CHUNKS:
        raise ValueError(f"a message is larger than the limit of {MAX_CHUNKS * CHUNK_BYTES >> 20} MB")
    return dict(
        _object("ArrayChunk", (), position.to_bytes(_POSITION_BYTES), whole[start : start + CHUNK_BYTES])
        for position, start in enumerate(starts)
    )


def root_over(chunks: Mapping[str, bytes]) -> tuple[ObjectTree, bytes]:
    """Return a new root, whose id is also the message's."""
    name, content = _object("Array", chunks, secrets.token_bytes(16))
    return ObjectTree(object_id=name, children=[ObjectTree(object_id=chunk) for chunk in chunks]), content


def is_parcel_tree(tree: ObjectTree) -> bool:
    names = {tree.object_id, *(chunk.object_id for chunk in tree.children)}
    flat = not any(chunk.children for chunk in tree.children)
    return flat and 1 <= len(tree.children) <= MAX_CHUNKS and len(names) == len(tree.children) + 1


def parcel_under(tree: ObjectTree, fetch: Callable[[str], bytes]) -> Parcel:
    if not is_parcel_tree(tree):
        raise ValueError("the message is not a parcel")
    bodies = []
    for chunk in tree.children:
        content = fetch(chunk.object_id)
        bodies.append(memoryview(content)[content.index(HEAD_BODY_DIVIDER) + 1 + _POSITION_BYTES :])
    header, _, payload = b"".join(bodies).partition(b"\n")
    return Parcel(header.decode(), payload)
