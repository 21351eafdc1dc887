"""onnx.checker accepts every exported op and the examples' models, and ONNX Runtime computes what tenter does."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PYTHON = os.environ.pop("TENTER_ONNX_PYTHON", None)
if PYTHON:
    os.execv(PYTHON, [PYTHON, "-B", *sys.argv])
try:
    import numpy as np
    import onnx
    import onnxruntime
    from safetensors.numpy import load_file, save_file
except ImportError as error:
    print(f"skipped: {error}; set TENTER_ONNX_PYTHON")
    sys.exit(77)

from demo_test import DATA, write_sample  # noqa: E402

BUILD = Path(sys.argv[1]).resolve()
DRIVER = BUILD / "integration" / "onnx_driver"
EXAMPLES = BUILD / "examples"


def run(*command, cwd=None):
    result = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"


def compare(path, values):
    """`values` holds the inputs, and what tenter made of them. Returns how many outputs agree, and how closely."""
    onnx.checker.check_model(path, full_check=True)
    largest = 0.0
    levels = onnxruntime.GraphOptimizationLevel
    for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        feeds = {each.name: values[each.name] for each in session.get_inputs()}
        names = [each.name for each in session.get_outputs()]
        assert {*feeds, *names} == set(values), (path.name, names)
        for name, got in zip(names, session.run(names, feeds)):
            expected = values[name]
            place = f"'{name}' of {path.name} at {level}"
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (place, got, expected)
            # Only the limits of int64 are too large for an absolute tolerance.
            scale = np.where(np.abs(expected.astype(float)) > 1e18, 1e18, 1)
            difference = np.max(np.abs(got.astype(float) - expected.astype(float)) / scale, initial=0)
            assert difference < 1e-4, (place, difference, got, expected)
            largest = max(largest, difference)
    return len(names), largest


def check_ops(folder):
    run(DRIVER, "ops", folder)
    models = sorted(folder.glob("*.onnx"))
    assert len(models) == 10, models
    for path in models:
        results = [compare(path, load_file(values)) for values in folder.glob(f"{path.stem}.*.safetensors")]
        assert len(results) == 3, path
        print("{}: {} outputs within {:.1e}".format(path.stem, *max(results)))
    types = {node.op_type for node in onnx.load(folder / "u_net.onnx").graph.node}
    assert not types & {"Where", "ReduceMean"}, f"what only training needs was exported: {types}"


def check_example(model, logdir, name, batches):
    for batch in batches:
        save_file({"input": batch}, logdir / "in")
        run(DRIVER, model, logdir / "final.safetensors", logdir / "in", logdir / "out")
        _, difference = compare(logdir / "model.onnx", {name: batch, **load_file(logdir / "out")})
        print(f"{model} on {batch.shape}: within {difference:.1e}")


def check_examples(folder):
    random = np.random.default_rng(0)
    sample = write_sample(folder / "sample", 100)
    for model in ("mlp", "cnn"):
        run(EXAMPLES / "fashion_mnist", "--model", model, "--epochs", 2, "--data", sample, "--logdir", folder / model)
        images = [random.integers(256, size=(size, 28, 28), dtype=np.uint8) for size in (1, 7)]
        check_example(model, folder / model, "images", images)

    (folder / "text").write_text("the quick brown fox jumps over the lazy dog\n" * 60)
    run(EXAMPLES / "language_model", "--text", folder / "text", "--steps", 4, "--logdir", folder / "gpt")
    check_example("gpt", folder / "gpt", "tokens", [random.integers(28, size=(size, 64)) for size in (1, 5)])

    run(EXAMPLES / "text_classifier", cwd=folder)
    texts = [random.integers(1, 8192, size=shape) for shape in ((1, 1), (3, 9), (5, 700))]
    for words in texts[1:]:
        words[0, :], words[1, 4:] = 0, 0
    check_example("text", folder / "runs" / "text_classifier", "words", texts)


def main():
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # or the demo would report to the developer's own tracker
    with tempfile.TemporaryDirectory(prefix="tenter-onnx-") as scratch:
        check_ops(Path(scratch))
        if not all(path.exists() for path in (EXAMPLES / "fashion_mnist", DATA, Path("/usr/share/games/fortunes"))):
            print("skipped the examples: they were not built, or dataset-fashion-mnist or fortunes-min is missing")
            return 77
        check_examples(Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main())
