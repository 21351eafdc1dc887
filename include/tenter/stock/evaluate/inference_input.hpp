// The data that an evaluation or a prediction reads, for one pass.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tenter/core/detail/digest.hpp"
#include "tenter/data/batches.hpp"
#include "tenter/data/loader.hpp"

namespace tenter {

namespace detail {

/// What a worker has met in a pass, also in the batches of the others. Workers with the same input meet the same.
struct InputSeen {
  std::int64_t batches = 0;
  std::uint64_t digest = 0;
};

/// One pass over an input.
template <class B>
struct InputPass {
  /// Takes each batch.
  std::function<void(Feeds<B>)> visit{};
  /// Called before each batch and during waits. It may throw, to give up the pass.
  std::function<void()> poll = [] {};
  /// Every example in the order of the data, whatever `shuffle` and `drop_last` say.
  bool whole_and_in_order = false;
  /// Workers take turns: this one visits the batches numbered `rank`, `rank + workers` and so on.
  int rank = 0;
  int workers = 1;

  void visit_values(const std::vector<NodeName>& names, const std::vector<Tensor>& values) const {
    Feeds<B> feeds;
    for (std::size_t i = 0; i < names.size(); ++i) feeds.add(names[i], B::from_host(values[i]));
    visit(std::move(feeds));
  }

  template <class Options>
  Options adjusted(Options options) const {
    options.passes = 1;
    if (whole_and_in_order) options.shuffle = options.drop_last = false;
    return options;
  }
};

template <class B>
struct InputSource {
  /// Empty for an input that was not given.
  std::function<InputSeen(const InputPass<B>&)> read{};
  /// The nodes that it feeds, where that is known without reading.
  std::vector<NodeName> fed_names{};
  /// How many examples it has, where that is known.
  std::optional<std::int64_t> example_count{};
  /// For data that is in memory.
  std::function<std::optional<DataDigest>()> digest{};
};

}  // namespace detail

/// One pass over `Batches` or a `Loader`, or a function from 0, 1, 2... to the feeds of that batch. The function ends
/// the pass by returning `std::nullopt` or throwing `OutOfRangeError`; a run that throws it does too.
template <class B = Graph>
class InferenceInput : public detail::InputSource<B> {
  using Pass = detail::InputPass<B>;

 public:
  InferenceInput() = default;

  InferenceInput(BatchesOptions options) {
    const detail::BatchReader checked(options);
    this->fed_names = checked.names();
    this->example_count = checked.plan().settings().examples;
    this->digest = [options] { return detail::digest_of_data(options); };
    this->read = [options = std::move(options)](const Pass& pass) {
      detail::BatchReader reader(pass.adjusted(options));
      for (std::int64_t batch = pass.rank; batch < reader.plan().per_pass(); batch += pass.workers) {
        pass.poll();
        pass.visit_values(reader.names(), reader.read(batch));
      }
      detail::InputSeen seen{reader.plan().per_pass(), options.shuffle ? options.seed : 0};
      for (std::size_t i = 0; pass.workers > 1 && i < options.data.size(); ++i) {
        seen.digest = detail::digest(options.data[i].second, seen.digest);
      }
      return seen;
    };
  }
  template <class Any>
  InferenceInput(const Batches<Any>& batches) : InferenceInput(batches.options()) {}

  /// Each pass is the loader's first, so that evaluations can be compared. Its threads last as long as the pass.
  template <std::same_as<LoaderOptions> Options>
  InferenceInput(Options options) {
    if (!options.stream) this->example_count = options.examples;
    this->read = [options = detail::ExampleReader(std::move(options)).options()](const Pass& pass) {
      detail::ExampleReader reader(pass.adjusted(options));
      reader.take_turns(pass.rank, pass.workers);
      detail::BatchPipeline pipeline(reader, 0, reader.plan().per_pass(),
                                     options.stream ? reader.beginning() : detail::StreamPosition());
      for (;; pipeline.pop()) {
        do {
          pass.poll();
        } while (!pipeline.wait(detail::input_wait_slice));
        const detail::LoadedBatch* batch = pipeline.front();
        if (batch == nullptr) return detail::InputSeen{reader.batches_met(), options.shuffle ? options.seed : 0};
        pass.visit_values(batch->names, batch->values);
      }
    };
  }
  template <class Any>
  InferenceInput(const Loader<Any>& loader) : InferenceInput(loader.options()) {}

  template <std::invocable<std::int64_t> Function>
  InferenceInput(Function given) {
    std::function<std::optional<Feeds<B>>(std::int64_t)> function = std::move(given);
    if (!function) return;
    this->read = [function = std::move(function)](const Pass& pass) {
      // It may keep a place of its own, or shuffle, so every worker asks it for every batch and notes what it gave.
      for (detail::InputSeen seen;; ++seen.batches) {
        pass.poll();
        std::optional<Feeds<B>> feeds;
        try {
          feeds = function(seen.batches);
        } catch (const OutOfRangeError&) {  // one way to end
        }
        if (!feeds) return seen;
        for (std::size_t i = 0; pass.workers > 1 && i < feeds->size(); ++i) {
          seen.digest = detail::digest(B::to_host((*feeds)[i].value), seen.digest);
        }
        if (seen.batches % pass.workers == pass.rank) pass.visit(std::move(*feeds));
      }
    };
  }
};

}  // namespace tenter
