"""The Fashion-MNIST demo as a user meets it: its flags, its files, its piped output, and bad data."""

import gzip
import itertools
import json
import os
import re
import shlex
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from kills import check_exact_resume

DEMO = Path(sys.argv[1]) / "examples" / "fashion_mnist"
DATA = Path("/usr/share/datasets/fashion-mnist")


def demo(*flags, expected=0):
    result = subprocess.run([DEMO, *map(str, flags)], capture_output=True, check=False)
    output = (result.stdout + result.stderr).decode()
    assert result.returncode == expected, f"{flags} gave {result.returncode}:\n{output}"
    assert "warning:" not in output, f"{flags} got a warning:\n{output}"
    return output


def accuracy_in(output):
    return float(re.fullmatch(r"test accuracy: (0\.\d{4})", output.splitlines()[-1])[1])


def write_sample(folder, count):
    """The first images of each part, not gzipped."""
    folder.mkdir()
    for path in DATA.glob("*-ubyte.gz"):
        header, width = (16, 28 * 28) if "images" in path.name else (8, 1)
        with gzip.open(path) as file:
            data = file.read(header + count * width)
        (folder / path.stem).write_bytes(data[:4] + struct.pack(">I", count) + data[8:])
    return folder


def check_training(scratch, sample):
    logdir = scratch / "mlp"
    flags = ("--epochs=1", "--logdir", logdir, "--checkpoint-every", 100, "--keep", 2)
    output = demo(*flags)
    assert accuracy_in(output) > 0.82, output
    f1 = [float(score) for score in re.findall(r"^  \d .* (0\.\d{4})$", output, re.MULTILINE)]
    # The test set has as many of each class, and shirts are its hardest.
    assert len(f1) == 10 and abs(sum(f1) / 10 - accuracy_in(output)) < 0.01 and f1.index(min(f1)) == 6, output
    assert "\r" not in output and "\x1b" not in output and f"tensorboard --logdir '{logdir}'" in output, output
    assert sorted(path.name for path in logdir.glob("checkpoints/*")) == ["step-400.safetensors", "step-430.safetensors"]
    tags = {json.loads(line)["tag"] for line in (logdir / "metrics.jsonl").read_text().splitlines()}
    assert {"loss", "validation/accuracy"} <= tags, tags
    assert (logdir / "final.safetensors").exists() and list(logdir.glob("events.out.tfevents.*"))

    again = demo(*flags)
    assert "nothing is left to train" in again and accuracy_in(again) == accuracy_in(output), again
    odd = scratch / "Ann's run; x"
    cnn = demo("--model", "cnn", "--epochs", 2, "--threads", 2, "--data", sample, "--logdir", odd)
    assert accuracy_in(cnn) > 0.6, cnn
    assert shlex.split(re.search(r"tensorboard .*", cnn)[0]) == ["tensorboard", "--logdir", str(odd)], cnn


def check_augmenting(scratch, sample):
    flags = ("--data", sample, "--epochs", 6)

    def weights(name, *more):
        assert accuracy_in(demo(*flags, "--logdir", scratch / name, *more)) > 0.5
        return (scratch / name / "final.safetensors").read_bytes()

    one = weights("one", "--augment", "--loader-threads", 1)
    assert one == weights("four", "--augment", "--loader-threads", 4) != weights("plain")
    threads = itertools.cycle([1, 4, 0])
    check_exact_resume(lambda logdir: [DEMO, *flags, "--logdir", logdir, "--checkpoint-every", 2, "--augment",
                                       "--loader-threads", next(threads)], kills=10)


def check_bad_input(scratch, sample):
    def refused(*flags):
        return demo("--logdir", scratch / "bad", *flags, expected=1)

    assert "--checkpoint-every" in demo("--help")
    assert re.search("not expected.*--epoch", refused("--epoch", 1))
    assert "--epochs: Value 0 not in range" in refused("--epochs", 0)
    assert "--loader-threads requires --augment" in refused("--loader-threads", 2)
    assert re.search("--seed.* missing", refused("--seed"))
    assert "--logdir: it needs a value" in refused("--logdir", "--augment")
    assert "cannot open" in refused("--data", scratch / "nowhere")

    labels = sample / "train-labels-idx1-ubyte"
    whole = labels.read_bytes()
    labels.write_bytes(whole[:8] + bytes([10]) * (len(whole) - 8))
    assert re.search(r"label.*10", refused("--data", sample))
    labels.write_bytes(whole[:-1])
    assert "truncated" in refused("--data", sample)
    labels.unlink()
    labels.with_suffix(".gz").write_bytes(gzip.compress(whole)[:-20])
    assert re.search("truncated.*train-labels", refused("--data", sample))
    labels.with_suffix(".gz").write_bytes(gzip.compress(b"\0\0\x08\x02" + b"\x10\0\0\0" * 2))
    assert re.search(f"train-labels.* claims {2**56} bytes", refused("--data", sample))


def main():
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # or the demo would report to the developer's own tracker
    if not DEMO.exists() or not DATA.exists():
        print("skipped: the demo or the package dataset-fashion-mnist is missing")
        return 77
    with tempfile.TemporaryDirectory(prefix="tenter-demo-") as scratch:
        sample = write_sample(Path(scratch) / "sample", 1200)
        check_training(Path(scratch), sample)
        check_augmenting(Path(scratch), sample)
        check_bad_input(Path(scratch), sample)
    return 0


if __name__ == "__main__":
    sys.exit(main())
