"""The reference safetensors library opens tenter's files, and tenter opens its files."""

import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file
except ImportError as error:
    print(f"skipped: {error}")
    sys.exit(77)

DRIVER = Path(sys.argv[1]) / "integration" / "kill_driver"
READ_AS = {
    **{kind: kind for kind in ["float32", "float64", "int64", "uint8", "bool"]},
    **dict.fromkeys(["int8", "int16", "int32", "uint16", "uint32", "uint64"], "int64"),
    "float16": "float32",
}


def through_tenter(path):
    copy = path.with_suffix(".copy")
    subprocess.run([DRIVER, "copy", path, copy], check=True)
    return copy


def check_round_trip(folder):
    rng = np.random.default_rng(0)
    tensors = {"every half": np.arange(1 << 16, dtype=np.uint16).view(np.float16)}
    for kind in READ_AS:
        for shape in [(), (0, 3), (5,), (2, 3, 4)]:
            values = rng.uniform(0 if kind[0] == "u" else -100, 100, shape)
            tensors[f'{kind} "é"\n{shape}'] = np.asarray(values > 0 if kind == "bool" else values).astype(kind)
    metadata = {"note": 'a "quoted" ☃\n'}
    save_file(tensors, folder / "theirs", metadata)

    copy = through_tenter(folder / "theirs")
    back = load_file(copy)
    assert back.keys() == tensors.keys()
    for name, sent in tensors.items():
        expected = sent.astype(READ_AS[sent.dtype.name])
        assert (back[name].dtype, back[name].shape) == (expected.dtype, expected.shape), name
        np.testing.assert_array_equal(back[name], expected, name)
    with safe_open(copy, "numpy") as file:
        assert file.metadata() == metadata


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def check_a_runs_files(logdir):
    subprocess.run([DRIVER, "graph", logdir], check=True, stdout=subprocess.DEVNULL)
    path = logdir / "checkpoints" / "step-500.safetensors"
    checkpoint = load_file(path)
    assert checkpoint["tenter/step"] == 500
    assert checkpoint["tenter/checksum"].view("<u4")[0] == crc32c(path.read_bytes()[:-4])
    with safe_open(path, "numpy") as file:
        assert file.metadata()["tenter.checkpoint"] == "2"

    final, best = load_file(logdir / "final.safetensors"), load_file(logdir / "min-validation-loss.safetensors")
    assert final.keys() == best.keys() == {"fc/weights", "fc/bias"}
    np.testing.assert_array_equal(final["fc/weights"], best["fc/weights"])
    np.testing.assert_allclose(final["fc/weights"], [[1.5], [-0.75]], atol=0.3)  # 2 and -1, shrunk by dropout


with tempfile.TemporaryDirectory(prefix="tenter-safetensors-") as scratch:
    check_round_trip(Path(scratch))
    check_a_runs_files(Path(scratch) / "run")
print("the reference library and tenter read each other's files")
