// TensorBoard's event records. The field numbers are those of tensorboard/compat/proto/*.proto.
#pragma once

#include <string>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/io/hparam.hpp"

namespace tenter::detail {

/// The records that a file starts with.
std::string first_events(Seconds wall_time, const std::vector<NodeInfo>& graph, const std::vector<HParam>& hparams);
void append_event(std::string& out, Seconds wall_time, const MetricRecord& record);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/png.hpp"
#include "tenter/io/histogram.hpp"
#include "tenter/io/proto_writer.hpp"

namespace tenter::detail {

/// Each method appends one whole record to `out`.
class EventEncoder {
 public:
  EventEncoder(std::string& out, Seconds wall_time) : out_(out), proto_(out), wall_time_(wall_time) {}

  /// The first record of every file.
  void version() {
    event(0, [&] { proto_.text(/*file_version*/ 3, "brain.Event:2"); });
  }

  /// Tells a viewer to forget what it has read from the run's earlier files.
  void start() {
    event(0, [&] { proto_.message(/*session_log*/ 7, [&] { proto_.integer(/*status*/ 1, /*START*/ 1); }); });
  }

  void metric(const MetricRecord& record) {
    const auto value = [&] {
      proto_.text(/*tag*/ 1, record.tag);
      if (record.kind == MetricKind::scalar) proto_.float32(/*simple_value*/ 2, static_cast<float>(record.value));
      if (record.kind == MetricKind::histogram) histogram(Histogram(record.samples, buckets));
      if (record.kind == MetricKind::text) text(record.text);
      if (record.kind == MetricKind::image) images(record.samples);
    };
    event(record.step, [&] { proto_.message(/*summary*/ 5, [&] { proto_.message(/*value*/ 1, value); }); });
  }

  TENTER_COLD void graph(std::span<const NodeInfo> nodes) {
    const auto graph_def = [&] {
      for (const NodeInfo& info : nodes) proto_.message(/*node*/ 1, [&] { node(info); });
    };
    event(0, [&] { proto_.message(/*graph_def*/ 4, graph_def); });
  }

  /// A viewer heeds only a run's first such record. That one is enough: it makes a column of every scalar.
  TENTER_COLD void hparams(std::span<const HParam> hparams) {
    const auto session_start_info = [&] {
      for (const HParam& each : hparams) proto_.message(/*hparams*/ 1, [&] { hparam(each); });
      proto_.float64(/*start_time_secs*/ 5, wall_time_.count());
    };
    const auto value = [&] {
      proto_.text(/*tag*/ 1, "_hparams_/session_start_info");
      plugin("hparams", [&] { proto_.message(/*content*/ 2, [&] { proto_.message(3, session_start_info); }); });
    };
    event(0, [&] { proto_.message(/*summary*/ 5, [&] { proto_.message(/*value*/ 1, value); }); });
  }

 private:
  /// As many as the viewer draws.
  static constexpr std::size_t buckets = 30;

  static std::uint32_t masked_crc(std::string_view bytes) { return std::rotr(crc32c(bytes), 15) + 0xA282EAD8; }

  template <class Body>
  void event(std::int64_t step, Body body) {
    const std::size_t start = out_.size();
    proto_.float64(/*wall_time*/ 1, wall_time_.count());
    if (step != 0) proto_.integer(/*step*/ 2, step);
    body();
    frame(start);
  }

  TENTER_NOINLINE void frame(std::size_t start) {
    std::string header;
    append_little_endian<std::uint64_t>(header, out_.size() - start);
    append_little_endian(header, masked_crc(header));
    append_little_endian(out_, masked_crc(std::string_view(out_).substr(start)));
    out_.insert(start, header);
  }

  void histogram(const Histogram& histogram) {
    proto_.message(/*histo*/ 5, [&] {
      proto_.float64(/*min*/ 1, histogram.min);
      proto_.float64(/*max*/ 2, histogram.max);
      proto_.float64(/*num*/ 3, static_cast<double>(histogram.count));
      proto_.float64(/*sum*/ 4, histogram.sum);
      proto_.float64(/*sum_squares*/ 5, histogram.sum_of_squares);
      proto_.packed(/*bucket_limit*/ 6, histogram.limits);
      proto_.packed(/*bucket*/ 7, histogram.counts);
    });
  }

  void text(std::string_view text) {
    proto_.message(/*tensor*/ 8, [&] {
      proto_.integer(/*dtype*/ 1, /*DT_STRING*/ 7);
      proto_.text(/*string_val*/ 8, text);
    });
    plugin("text", [] {});
  }

  TENTER_COLD void images(const Tensor& batch) {
    const auto size = [&](std::size_t axis) { return static_cast<std::size_t>(batch.shape()[axis]); };
    const std::string_view pixels(reinterpret_cast<const char*>(batch.bytes().data()), batch.bytes().size());
    const std::size_t each = pixels.size() / size(0);
    proto_.message(/*tensor*/ 8, [&] {
      proto_.integer(/*dtype*/ 1, /*DT_STRING*/ 7);
      shape(/*tensor_shape*/ 2, {batch.shape()[0] + 2});
      proto_.text(/*string_val*/ 8, fmt::format("{}", size(2)));
      proto_.text(8, fmt::format("{}", size(1)));
      for (std::size_t i = 0; i < size(0); ++i)
        proto_.bytes(8, png_file(pixels.substr(i * each, each), size(2), size(3)));
    });
    plugin("images", [] {});
  }

  void hparam(const HParam& each) {
    proto_.text(/*key*/ 1, each.name_);
    proto_.message(/*value*/ 2, [&] {
      if (each.kind_ == HParam::Kind::number) proto_.float64(/*number_value*/ 2, each.number_);
      if (each.kind_ == HParam::Kind::text) proto_.text(/*string_value*/ 3, each.text_);
      if (each.kind_ == HParam::Kind::boolean) proto_.integer(/*bool_value*/ 4, each.number_ != 0 ? 1 : 0);
    });
  }

  template <class Content>
  void plugin(std::string_view name, Content content) {
    proto_.message(/*metadata*/ 9, [&] {
      proto_.message(/*plugin_data*/ 1, [&] {
        proto_.text(/*plugin_name*/ 1, name);
        content();
      });
    });
  }

  TENTER_COLD void node(const NodeInfo& info) {
    proto_.text(/*name*/ 1, info.name);
    proto_.text(/*op*/ 2, info.op);
    for (const std::string& input : info.inputs) proto_.text(/*input*/ 3, input);
    if (info.dtype) attribute("dtype", [&] { proto_.integer(/*type*/ 6, type_number(*info.dtype)); });
    if (info.shape)
      attribute("_output_shapes", [&] { proto_.message(/*list*/ 1, [&] { shape(/*shape*/ 7, *info.shape); }); });
  }

  template <class Body>
  void attribute(std::string_view name, Body body) {
    proto_.message(/*attr*/ 5, [&] {
      proto_.text(/*key*/ 1, name);
      proto_.message(/*value*/ 2, body);
    });
  }

  void shape(int field, const Shape& sizes) {
    proto_.message(field, [&] {
      for (const std::int64_t size : sizes) proto_.message(/*dim*/ 2, [&] { proto_.integer(/*size*/ 1, size); });
    });
  }

  static int type_number(DType dtype) {
    constexpr int numbers[] = {/*DT_FLOAT*/ 1, /*DT_DOUBLE*/ 2, /*DT_INT64*/ 9, /*DT_UINT8*/ 4, /*DT_BOOL*/ 10};
    return numbers[static_cast<int>(dtype)];
  }

  std::string& out_;
  ProtoWriter proto_;
  Seconds wall_time_;
};

TENTER_COLD_BODY std::string first_events(Seconds wall_time, const std::vector<NodeInfo>& graph,
                                          const std::vector<HParam>& hparams) {
  std::string out;
  EventEncoder events(out, wall_time);
  events.version();
  events.start();
  events.graph(graph);
  if (!hparams.empty()) events.hparams(hparams);
  return out;
}

TENTER_BODY void append_event(std::string& out, Seconds wall_time, const MetricRecord& record) {
  EventEncoder(out, wall_time).metric(record);
}

}  // namespace tenter::detail

#endif
