"""Opens tenter's files with the readers that users have: both of TensorBoard's loaders, and safetensors."""

import csv
import json
import math
import signal
import struct
import subprocess
import sys
import tempfile
import time
import types
import zlib
from pathlib import Path

# TensorBoard's own switch for not loading TensorFlow, which takes many seconds where it is installed.
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
try:
    from safetensors import safe_open
    from tensorboard.backend.event_processing.data_provider import (
        MultiplexerDataProvider,
    )
    from tensorboard.backend.event_processing.plugin_event_multiplexer import (
        EventMultiplexer,
    )
    from tensorboard.compat.proto.graph_pb2 import GraphDef
    from tensorboard.context import RequestContext
    from tensorboard.data import server_ingester
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.hparams import (
        api_pb2,
        backend_context,
        list_session_groups,
    )
    from tensorboard.util.grpc_util import ChannelCredsType
except ImportError as error:
    print(f"skipped: needs the Python packages tensorboard and safetensors ({error})")
    sys.exit(77)

ODD_TAG = 'a "b",\n损失'


def expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"found {found!r}, but wanted {wanted!r}")


def train(logdir, last_step, offset, kill=False):
    """The loss is offset + step, which tells the launches apart. There is a checkpoint every five steps."""
    driver = Path(sys.argv[1]) / "integration" / "readers_driver"
    command = [driver, logdir, str(last_step), str(offset)] + ["kill"] * kill
    status = subprocess.run(command, check=False, timeout=20).returncode
    expect(status, -signal.SIGKILL if kill else 0)


class Viewer:
    """A running TensorBoard, seen through the interface that its plugins use."""

    def __init__(self, name, provider, reload):
        self.name, self.provider, self.reload = name, provider, reload

    def read(self, kind, plugin):
        runs = getattr(self.provider, f"read_{kind}")(
            RequestContext(), experiment_id="", plugin_name=plugin, downsample=1000
        )
        return runs.get("run", {})

    def await_loss(self, wanted):
        deadline = time.monotonic() + 20
        while True:
            self.reload()
            points = self.read("scalars", "scalars").get("loss", [])
            found = [(point.step, point.value) for point in points]
            if found == wanted or time.monotonic() > deadline:
                return expect((self.name, found), (self.name, wanted))
            time.sleep(0.1)


def start_viewers(logdir):
    events = EventMultiplexer(tensor_size_guidance={"scalars": 0, "histograms": 0})
    events.AddRun(str(logdir), "run")
    provider = MultiplexerDataProvider(events, str(logdir.parent))
    viewers = [Viewer("the Python loader", provider, events.Reload)]
    try:
        server = server_ingester.SubprocessServerDataIngester(
            server_ingester.get_server_binary(),
            str(logdir.parent),
            reload_interval=1,
            channel_creds_type=ChannelCredsType.LOCAL,
        )
        server.start()
        viewers.append(Viewer("the Rust loader", server.data_provider, lambda: None))
    except server_ingester.NoDataServerError as error:
        print(f"skipped the Rust loader: {error}")
    return viewers


def check_events(viewer):
    scalars = viewer.read("scalars", "scalars")
    expect(set(scalars), {"loss", ODD_TAG, "=1+1", "log(0)"})
    expect([(point.step, point.value) for point in scalars[ODD_TAG]], [(1, 0)])
    expect(math.isnan(scalars["=1+1"][0].value), True)
    expect(scalars["log(0)"][0].value, -math.inf)
    expect(viewer.read("tensors", "text")["note"][0].numpy.item().decode(), "héllo \ufffd")

    histograms = viewer.read("tensors", "histograms")
    expect([point.step for point in histograms["weights/layer/w"]], [4, 8])
    buckets = histograms["weights/layer/w"][0].numpy.tolist()
    expect([row for row in buckets if row[2]], [[4, 5, 1], [5, 6, 1], [33, 34, 1]])
    expect(histograms["constant"][0].numpy.tolist(), [[5, 5, 2]])
    expect(histograms["nothing finite"][0].numpy.size, 0)

    (graphs,) = viewer.read("blob_sequences", "graphs").values()
    key = graphs[0].values[0].blob_key
    blob = viewer.provider.read_blob(RequestContext(), blob_key=key)
    nodes = {node.name: node for node in GraphDef.FromString(blob).node}
    (sum_name,) = nodes["y"].input
    expect(list(nodes[sum_name].input), ["x", "layer/w"])
    expect((nodes["x"].op, nodes["x"].attr["dtype"].type), ("placeholder", 1))
    (shape,) = nodes["y"].attr["_output_shapes"].list.shape
    expect([axis.size for axis in shape.dim], [-1, 3])


def decode_png(data):
    """(width, height, colour type, pixels) of an unfiltered image. zlib checks both kinds of checksum."""
    expect(data[:8], b"\x89PNG\r\n\x1a\n")
    chunks, at = {}, 8
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at:at + 4], "big")
        expect(zlib.crc32(data[at + 4:end]), int.from_bytes(data[end:end + 4], "big"))
        chunks[data[at + 4:at + 8]], at = data[at + 8:end], end + 4
    width, height, _, colour = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
    rows = bytearray(zlib.decompress(chunks[b"IDAT"]))
    del rows[::len(rows) // height]
    return width, height, colour, bytes(rows)


def check_images(viewer):
    def blobs(tag):
        (point,) = viewer.read("blob_sequences", "images")[tag]
        return [viewer.provider.read_blob(RequestContext(), blob_key=blob.blob_key) for blob in point.values]

    width, height, grey = blobs("grey")
    expect((width, height, decode_png(grey)), (b"3", b"2", (3, 2, 0, bytes([0, 128, 255, 255, 128, 0]))))
    size = 150 * 160 * 3
    for index, photo in zip([0, 1], blobs("photos")[2:]):
        expect(decode_png(photo) == (160, 150, 2, bytes((index * size + i) % 251 for i in range(size))), True)
    expect(len(blobs("photos")), 4)


def check_hparams(viewer, last_loss):
    context = backend_context.Context(TBContext(data_provider=viewer.provider))
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=[api_pb2.STATUS_UNKNOWN], slice_size=9)
    rows = list_session_groups.Handler(RequestContext(), context, "", request).run().session_groups
    (row,) = [row for row in rows if row.name == "run"]
    values = {name: getattr(value, value.WhichOneof("kind")) for name, value in row.hparams.items()}
    expect(values, {"rate": 0.01, "layers": 0, "optimizer": "adam", "shuffle": False, "seed": str(2**64 - 1)})
    expect(values["shuffle"] is False, True)
    expect({metric.name.tag: metric.value for metric in row.metric_values}["loss"], last_loss)


def check_text_files(logdir, loss):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    lines = (logdir / "metrics.jsonl").read_bytes().splitlines()
    records = [tuple(json.loads(x, parse_constant=refuse).values()) for x in lines]
    expect([(step, value) for step, tag, value in records if tag == "loss"], loss)
    odd = [(1, ODD_TAG, 0), (1, "=1+1", "NaN"), (1, "log(0)", "-Infinity")]
    expect(records[1:4], odd)

    with open(logdir / "metrics.csv", newline="", encoding="utf-8-sig") as file:
        rows = list(csv.reader(file, strict=True))
    wanted = [[str(x).replace("=", "'=") for x in record] for record in records]
    expect(rows, [["step", "tag", "value"], *wanted])


def check_timeline(path):
    events = json.loads(path.read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = {(tracks[e["tid"]], e["name"]): e for e in events if e["ph"] == "X"}
    run, op = slices["hooks", "the run (run)"], slices["ops", "add"]
    expect(run["ts"] < op["ts"] < op["ts"] + op["dur"] < run["ts"] + run["dur"], True)
    expect(slices["hooks", "CsvSink (write)"]["cat"], "hook")


def check_dump(path):
    with safe_open(path, framework="numpy") as dump:
        expect(dump.get_tensor("y").tolist(), [[2, 4, 34], [5, 7, 37]])
        expect(dump.get_tensor("global_step").tolist(), 1)
        expect(dump.metadata()["step"], "2")
        expect(sorted(dump.metadata()["order"].splitlines()), sorted(dump.keys()))


def curve(offset, first, last):
    return [(step, offset + step) for step in range(first, last + 1)]


def main(logdir):
    train(logdir, 3, 100, kill=True)
    live = start_viewers(logdir)

    def viewers_show(loss):
        for viewer in live:
            viewer.await_loss(loss)

    viewers_show(curve(100, 1, 3))
    # That launch died before its first checkpoint; the next one starts afresh.
    for checkpoint in logdir.glob("checkpoints/*"):
        checkpoint.unlink()
    train(logdir, 9, 200, kill=True)
    viewers_show(curve(200, 1, 9))
    for path in [*logdir.glob("events.*"), *logdir.glob("metrics.*")]:
        with open(path, "ab") as file:
            file.write(b"torn")
    train(logdir, 7, 300, kill=True)
    viewers_show(curve(200, 1, 5) + curve(300, 6, 7))
    train(logdir, 8, 400)

    loss = curve(200, 1, 5) + curve(400, 6, 8)
    for viewer in live + start_viewers(logdir):
        viewer.await_loss(loss)
        check_events(viewer)
        check_images(viewer)
        check_hparams(viewer, 408)
        print(f"{viewer.name} reads the events")
    check_text_files(logdir, loss)
    check_timeline(logdir / "timeline-3.json")
    check_dump(logdir / "dumps" / "dump-000001-step-2.safetensors")


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder) / "run")
