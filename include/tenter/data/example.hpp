// What a `Loader` asks of the user's code, and what it gets back.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tenter/core/detail/small_vector.hpp"
#include "tenter/core/node_name.hpp"
#include "tenter/core/state.hpp"
#include "tenter/data/detail/shuffle.hpp"

namespace tenter {

/// A random engine, for the standard distributions or with its own two, which are the same on every platform.
class ExampleRandom {
 public:
  using result_type = std::uint64_t;
  explicit ExampleRandom(std::uint64_t seed = 0) : next_{seed} {}

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return UINT64_MAX; }
  result_type operator()() { return next_(); }

  /// One of 0, 1, ... `count` - 1.
  std::int64_t below(std::int64_t count) {
    if (count < 1) throw ValueError("below: there is no number from 0 to under {}", count);
    return static_cast<std::int64_t>(next_() % static_cast<std::uint64_t>(count));
  }
  /// From 0 to under 1.
  double uniform() { return static_cast<double>(next_() >> 11U) * 0x1p-53; }

 private:
  detail::SplitMix64 next_;
};

struct ExampleRequest {
  /// The example's number in the data set, or its place in this pass of a stream. From 0.
  std::int64_t index = 0;
  /// From 0.
  std::int64_t pass = 0;
  /// Depends on the loader's seed, the pass and the index, and on nothing else.
  ExampleRandom random{};
};

/// Each node with its value for one example, without the batch's axis: `{{x, image}, {"y", label}}`. A borrowed tensor
/// is copied as soon as the function has returned it.
struct Example : detail::SmallVector<std::pair<NodeName, Tensor>, 4> {
  Example() = default;
  Example(std::initializer_list<std::pair<NodeName, Tensor>> values) { append(values); }
  void add(NodeName name, Tensor value) { emplace_back(std::move(name), std::move(value)); }
};

namespace detail {

/// A place in a stream, between two batches.
struct StreamPosition {
  void state(State& state) {
    state("cursor", cursor);
    state("pass", pass);
    state("index", index);
    state("pass_is_over", pass_is_over);
    state("first_example", first_example);
    if (state.restoring()) past_cursor = 0;
    if (state.restoring() || past_cursor > 0) state("past_cursor", past_cursor);
  }

  /// What the stream's `state` visited, `past_cursor` examples before this place.
  StateDict cursor{};
  std::int64_t past_cursor = 0;
  std::int64_t pass = 0;
  std::int64_t index = 0;
  bool pass_is_over = false;
  /// A digest of the first of this pass, for a stream without a cursor.
  std::optional<std::uint64_t> first_example{};
};

/// What the loaders that read one stream in turn must know of each other.
struct StreamUse {
  std::optional<StreamPosition> beginning{};
  /// After the last batch that a run used, for a later trainer that goes on with the same model.
  std::optional<StreamPosition> last_used{};
  bool is_being_read = false;
};

/// Keeps that out of the way of the names in a user's stream.
struct WithStreamUse {
  StreamUse use_by_loaders{};
};

}  // namespace detail

/// Examples that can only be read in order. One thread at a time calls it, though not always the same one.
///
/// The input ends after `passes`, or with a pass that gives no batch. A stream's length is not known, so give the
/// trainer `max_steps` or `steps_per_epoch`. Among several workers each reads the whole stream, and transforms its
/// share. It serves one loader at a time. If `state` visits nothing it cannot seek: a resume then reads past the
/// examples that were trained on, if it meets the first of them again.
class ExampleStream : public detail::WithStreamUse {
 public:
  virtual ~ExampleStream() = default;
  /// The next example, or nothing at the end of a pass.
  virtual std::optional<Example> next(ExampleRequest request) = 0;
  /// Visits the cursor: whatever says where the next example is. Once that has been restored, seek there. Each pass
  /// starts by restoring the cursor that the stream had before its first use.
  ///
  /// It may be large, as with a shuffle buffer. Without threads it is visited for each checkpoint. Threads read ahead
  /// of the checkpoints, so they copy it after each batch, or if it has over 64 kB, once they have read as many bytes.
  /// A resume then reads past the examples since that copy.
  virtual void state(State& state) = 0;
};

/// Give `example` and `examples`, or else `stream`.
struct LoaderOptions {
  /// Called from `threads` threads at once. Its result must depend on the request alone.
  std::function<Example(ExampleRequest)> example{};
  /// How many there are.
  std::int64_t examples = 0;
  std::shared_ptr<ExampleStream> stream{};
  /// Optional, for either: the work that can be done side by side, such as decoding what a stream has read.
  std::function<Example(const Example&, ExampleRequest)> transform{};
  /// Among several workers, the size of the whole batch: each is fed its share.
  std::int64_t size = 32;
  /// A new order for each pass, the same as `Batches` gives. Not for a stream.
  bool shuffle = false;
  std::uint64_t seed = 0;
  /// Leaves out the last batch of a pass if it is short.
  bool drop_last = false;
  /// The input ends after this many passes. If empty, it never does.
  std::optional<std::int64_t> passes{};
  /// With 0, the training thread reads each batch when it needs it.
  int threads = 0;
  /// How many batches the threads may hold ready or under way, besides the one in use.
  int read_ahead = 2;
  /// The nodes whose examples may differ in size, each with the value that fills them up: `{{tokens, 0}, {labels,
  /// -100}}`. Each axis is padded at its end, to the largest size in the batch.
  std::vector<std::pair<NodeName, double>> pad{};
};

}  // namespace tenter
