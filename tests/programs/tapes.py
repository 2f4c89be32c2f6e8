"""Writes SEG-Y and SU files byte by byte, with the faults and habits that real ones have."""

import numpy as np

FIELDS = {
    "tracl": (1, "i4"),
    "fldr": (9, "i4"),
    "trid": (29, "i2"),
    "offset": (37, "i4"),
    "gelev": (41, "i4"),
    "selev": (45, "i4"),
    "sdepth": (49, "i4"),
    "scalel": (69, "i2"),
    "scalco": (71, "i2"),
    "sx": (73, "i4"),
    "sy": (77, "i4"),
    "gx": (81, "i4"),
    "gy": (85, "i4"),
    "counit": (89, "i2"),
    "delrt": (109, "i2"),
    "ns": (115, "u2"),
    "dt": (117, "u2"),
    "trwf": (169, "i2"),
}
SAMPLE_TYPES = {2: "i4", 3: "i2", 5: "f4", 6: "f8", 8: "i1", 9: "i8", 10: "u4", 11: "u2", 16: "u1"}


def ibm_words(values):
    mantissa, exponent = np.frexp(np.abs(np.asarray(values, float)))
    digits = -(-exponent // 4)
    fraction = np.ldexp(mantissa, 24 + exponent - 4 * digits).astype(np.uint32)
    words = (values < 0).astype(np.uint32) << 31 | (digits + 64).astype(np.uint32) << 24 | fraction
    return np.where(fraction == 0, 0, words).astype(np.uint32)


def put(block, position, kind, values):
    """Stores values at a byte position, counted from 1, in each row of a block of bytes."""
    stored = np.ascontiguousarray(np.broadcast_to(values, len(block)), kind)
    block[:, position - 1 : position - 1 + stored.itemsize] = stored[:, None].view("u1")


def su(traces, order="<", code=5, raw=(), extension=b"", **fields):
    """The traces with their headers. `raw` holds (position, type, values) for any other bytes."""
    count, ns = traces.shape
    headers = np.zeros((count, 240), "u1")
    for name, values in ({"tracl": np.arange(1, count + 1), "ns": ns, "dt": 4000} | fields).items():
        position, kind = FIELDS[name]
        put(headers, position, order + kind, values)
    for position, kind, values in raw:
        put(headers, position, order + kind, values)
    if code == 1:
        words = traces if traces.dtype == np.uint32 else ibm_words(traces)
        samples = np.ascontiguousarray(words, order + "u4")
    else:
        samples = np.ascontiguousarray(traces, order + SAMPLE_TYPES[code])
    extensions = np.frombuffer(extension, "u1").reshape(count, len(extension) // count)
    return np.hstack([headers, extensions, samples.view("u1")]).tobytes()


def segy(traces, order=">", code=5, binary=(), text=b"", **fields):
    """`binary` holds (position, type, value) for the file's header; `text` follows that."""
    header = np.zeros((1, 3600), "u1")
    header[0, :3200] = 0x40
    usual = [
        (3217, "u2", np.max(fields.get("dt", 4000))),
        (3221, "u2", traces.shape[1] % 2**16),
        (3225, "i2", code),
    ]
    for position, kind, value in [*usual, *binary]:
        put(header, position, order + kind, value)
    return header.tobytes() + text + su(traces, order, code, **fields)
