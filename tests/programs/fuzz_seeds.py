"""Small valid inputs from which libFuzzer starts. Usage: fuzz_seeds.py PARSER FOLDER"""

import io
import sys
from pathlib import Path

import numpy as np
import scipy.io
import tapes


def saved(save, *arrays, **options):
    stream = io.BytesIO()
    save(stream, *arrays, **options)
    return stream.getvalue()


def seeds(parser):
    traces = np.arange(12.0).reshape(3, 4)
    arrays = [traces, np.asfortranarray(traces, ">c16"), np.ones((2, 1, 3), "c8"), np.int16(3)]
    long_array = np.zeros(20000)  # unpacks to several blocks
    revision_2 = [(3501, "u1", 2), (3507, "i4", 1)]
    end_text = b"((SEG: EndText))".ljust(3200)
    return {
        "segy": [
            tapes.su(traces, gx=[0, 5, 10]),
            tapes.su(np.ones((2, 257)), ">"),
            tapes.segy(traces, code=1, scalco=-10, sx=7),
            tapes.segy(traces, "<", 3, binary=[(3505, "i2", -1)], text=end_text),
            tapes.segy(traces, binary=revision_2, extension=b"SEG00001".rjust(240, b"\0") * 3),
        ],
        "table": [
            b"1 2 3\n4.5 5e1 -6 # a remark\n",
            b"\xef\xbb\xbfLine 7\r\nname;x (m);y;depth\r\nA;1.234,5;2;3\r\n\r\n",
            'z,x\n"1,5",2\n'.encode("utf-16"),
            b"time\n0.5\n0,25\n",
        ],
        "npy": [saved(np.save, array) for array in arrays],
        "npz": [saved(np.savez, *arrays[:2]), saved(np.savez_compressed, *arrays[2:])],
        "mat5": [
            saved(scipy.io.savemat, {"a": traces, "b": values}, do_compression=compressed)
            for values, compressed in [(arrays[2], False), (arrays[2], True), (long_array, True)]
        ],
        "options": [b"3,7,20:40:5", b"sx=181,gelev=233:f", b"y=0:9:3,x=5", b"slice13.mat"],
    }[parser]


if __name__ == "__main__":
    for number, content in enumerate(seeds(sys.argv[1])):
        Path(sys.argv[2], f"seed-{number}").write_bytes(content)
