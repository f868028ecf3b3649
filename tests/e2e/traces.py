"""Decodes every byte that a server has on its disks, with none of the server's code, and looks
for a value. The pool must be of replicas, not of shards."""

import contextlib
import io
import re
import struct

import fastavro
import pyarrow
import pyarrow.parquet
import zstandard

BLOCK = 4096
CHUNK = 65536
BLOBS = 3
FRAME_HEADER = 22
BATCH_FRAMES = (1, 4)
CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}


def entries(plog):
    at = 0
    while at + 16 <= len(plog):
        size, _, flags = struct.unpack_from(">III", plog, at)
        if size:
            yield plog[at + 16 : at + 16 + size]
        at += 16 + size
        if flags & 2 or not size:
            at += -at % BLOCK


def records_of(batch):
    codec = batch[22] & 7
    stream = pyarrow.py_buffer(batch[61:])
    return pyarrow.input_stream(stream, CODECS[codec]).read() if codec else batch[61:]


def blobs_of(chunks):
    blob = b""
    for chunk in chunks:
        blob += chunk
        if len(chunk) < CHUNK:
            yield blob
            blob = b""
    yield blob


def decode_blob(blob):
    """Pages are found by their magic too, for dictionaries and for files that were cut short."""
    yield "blob", blob
    for found in re.finditer(re.escape(zstandard.FRAME_HEADER), blob):
        with contextlib.suppress(zstandard.ZstdError):
            reader = zstandard.ZstdDecompressor().decompressobj()
            yield "page", reader.decompress(blob[found.start() :])
    if blob.startswith(b"PAR1") and blob.endswith(b"PAR1"):
        rows = pyarrow.parquet.ParquetFile(io.BytesIO(blob)).read()
        yield "parquet", repr(rows.to_pydict()).encode()
    if blob.startswith(b"Obj\x01"):
        yield "avro", repr(list(fastavro.reader(io.BytesIO(blob)))).encode()


def decode_file(name, content):
    yield re.match(r"[a-z]*", name)[0], content
    if not name.startswith("plog") or not content:
        return
    head, *payloads = entries(content)
    if head[5] == BLOBS:
        for blob in blobs_of(payloads):
            yield from decode_blob(blob)
    else:
        for frame in payloads:
            if frame[1] in BATCH_FRAMES:
                yield "batch", records_of(frame[FRAME_HEADER:])


def traces(server, value):
    """The kinds of place that have the value: in the server's folder, its log included."""
    found = set()
    for path in server.data_dir.parent.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            parts = decode_file(path.name, path.read_bytes())
            found |= {kind for kind, content in parts if value.encode() in content}
    return found
