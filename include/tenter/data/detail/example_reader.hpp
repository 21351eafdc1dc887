// The three stages that make a batch of a `Loader`: choose its examples, make each, and stack them. No threads here.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/digest.hpp"
#include "tenter/data/detail/input_cursor.hpp"
#include "tenter/data/detail/loaded_batch.hpp"
#include "tenter/data/example.hpp"

namespace tenter::detail {

class ExampleReader {
 public:
  /// Throws `ValueError` for options that make no sense.
  explicit ExampleReader(LoaderOptions options);

  const LoaderOptions& options() const { return options_; }
  BatchPlan& plan() { return plan_; }
  const BatchPlan& plan() const { return plan_; }

  // A stream's places. The first call of `beginning` must come before the stream is read.
  const StreamPosition& beginning() const;
  std::optional<StreamPosition>& last_used() const { return options_.stream->use_by_loaders.last_used; }

  /// From `batch` to before `end`; a stream goes by `position` instead. Until `finish`, no other reader may have it.
  void start(std::int64_t batch, std::optional<std::int64_t> end, const StreamPosition& position);
  void finish();
  /// From any thread: a `choose` that is reading a stream gives up after the example under way, as if that had ended.
  void interrupt() { is_interrupted_ = true; }
  /// For a checkpoint: gives `position` the stream's present cursor, if the stream has not been read beyond it.
  void catch_up_cursor(StreamPosition& position);

  /// Before `start`: only every `workers`-th batch is made, whole, from the one numbered `rank` on.
  void take_turns(int rank, int workers) { turn_ = rank, turns_ = workers; }
  /// The batches that have been chosen or passed over since `start`.
  std::int64_t batches_met() const { return batches_met_; }

  /// In order, and by one thread at a time.
  void choose(LoadedBatch& batch);
  /// By any number of threads, each with other places.
  void make(LoadedBatch& batch, std::size_t place) const;
  void stack(LoadedBatch& batch) const { stack_examples(batch, options_); }

 private:
  enum Purpose { reading = -1, transforming = -2 };

  ExampleRequest request(std::int64_t pass, std::int64_t index, Purpose purpose) const;
  void choose_next(LoadedBatch& batch);
  void choose_from_stream(LoadedBatch& batch);
  std::int64_t read_from_stream(std::vector<Example>& read);
  std::optional<Example> next_example();
  StateDict stream_cursor() const;
  bool is_cursor_worth_copying() const;
  void copy_cursor();
  void seek();
  void count_past_cursor(const Example& example);
  static void keep(const Example& example, Example& kept);
  [[noreturn]] static void rethrow_for_example(std::int64_t index);

  LoaderOptions options_;
  BatchPlan plan_;
  std::int64_t next_batch_ = 0;
  std::optional<std::int64_t> end_;
  StreamPosition at_;
  /// Of the examples that `at_.past_cursor` counts.
  std::size_t bytes_past_cursor_ = 0;
  /// The last call of the stream was for the last example of the batch that ends at `at_`, or found the pass over.
  bool is_between_batches_ = false;
  std::atomic<bool> is_interrupted_ = false;
  bool must_seek_ = false;
  bool may_have_started_over_ = false;
  bool holds_stream_ = false;
  int turn_ = 0;
  int turns_ = 1;
  std::int64_t batches_met_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY ExampleReader::ExampleReader(LoaderOptions options) : options_(std::move(options)) {
  const LoaderOptions& it = options_;
  if (static_cast<bool>(it.example) == (it.stream != nullptr)) {
    throw ValueError("Loader: give exactly one of 'example' and 'stream'");
  }
  if (it.example && it.examples < 1) {
    throw ValueError("Loader: 'examples' is {}; give the number of examples in the data set", it.examples);
  }
  if (it.stream && (it.shuffle || it.examples != 0)) {
    throw ValueError("Loader: a stream is read in order and to its end, so leave out 'shuffle' and 'examples'");
  }
  if (it.threads < 0 || it.threads > 1024) throw ValueError("Loader: threads must be 0 to 1024, not {}", it.threads);
  if (it.read_ahead < 1 || it.read_ahead > 65536) {
    throw ValueError("Loader: read_ahead must be 1 to 65536 batches, not {}", it.read_ahead);
  }
  for (const auto& each : it.pad) {
    const auto is_same = [&](const auto& other) { return bare_name(other.first) == bare_name(each.first); };
    if (std::count_if(it.pad.begin(), it.pad.end(), is_same) > 1)
      throw ValueError("Loader: 'pad' lists '{}' twice", each.first.str());
  }
  plan_ =
      BatchPlan("Loader", {it.stream ? it.size : it.examples, it.size, it.shuffle, it.seed, it.drop_last, it.passes});
}

TENTER_BODY const StreamPosition& ExampleReader::beginning() const {
  std::optional<StreamPosition>& beginning = options_.stream->use_by_loaders.beginning;
  if (!beginning) beginning = StreamPosition{.cursor = stream_cursor()};
  return *beginning;
}

TENTER_BODY void ExampleReader::start(std::int64_t batch, std::optional<std::int64_t> end,
                                      const StreamPosition& position) {
  is_interrupted_ = is_between_batches_ = false;
  batches_met_ = 0;
  next_batch_ = batch;
  end_ = end;
  if (!options_.stream) return;
  if (std::exchange(options_.stream->use_by_loaders.is_being_read, true)) {
    throw StateError("Loader: another loader is reading this stream; give each a stream of its own");
  }
  holds_stream_ = must_seek_ = true;
  may_have_started_over_ = position.cursor.empty() && position.index > 0 && !position.pass_is_over;
  at_ = position;
}

TENTER_BODY void ExampleReader::finish() {
  if (std::exchange(holds_stream_, false)) options_.stream->use_by_loaders.is_being_read = false;
}

TENTER_BODY void ExampleReader::choose(LoadedBatch& batch) {
  do {
    choose_next(batch);
  } while (!batch.indices.empty() && batches_met_++ % turns_ != turn_);
}

TENTER_BODY void ExampleReader::choose_next(LoadedBatch& batch) {
  batch.indices.clear();
  if (options_.stream) {
    choose_from_stream(batch);
  } else if (next_batch_ < end_.value_or(INT64_MAX)) {
    batch.pass = next_batch_ / plan_.per_pass();
    const BatchPlan::Share share = plan_.select(next_batch_++);
    batch.weight = share.weight;
    for (std::int64_t i = 0; i < share.count; ++i) batch.indices.push_back(plan_.example(share.first + i));
  }
  if (batch.examples.size() < batch.indices.size()) batch.examples.resize(batch.indices.size());
}

TENTER_BODY void ExampleReader::choose_from_stream(LoadedBatch& batch) {
  for (;;) {
    if (at_.pass + (at_.pass_is_over ? 1 : 0) >= options_.passes.value_or(INT64_MAX)) return;
    is_between_batches_ = false;
    if (at_.pass_is_over) {
      at_ = {.cursor = beginning().cursor, .pass = at_.pass + 1};
      must_seek_ = true;
    }
    if (std::exchange(must_seek_, false)) seek();
    const std::int64_t first = at_.index;
    const std::int64_t count = read_from_stream(batch.read);
    if (is_interrupted_) return;
    if (count == options_.size || (count > 0 && !options_.drop_last)) {
      if (is_cursor_worth_copying()) copy_cursor();
      is_between_batches_ = true;
      batch.after = at_;
      batch.pass = at_.pass;
      const BatchPlan::Share share = plan_.share_of(0, count);
      batch.weight = share.weight;
      batch.first_read = static_cast<std::size_t>(share.first);
      for (std::int64_t i = 0; i < share.count; ++i) batch.indices.push_back(first + share.first + i);
      return;
    }
    if (first == 0) return;  // a whole pass gave no batch, and so would the next
  }
}

TENTER_BODY std::int64_t ExampleReader::read_from_stream(std::vector<Example>& read) {
  std::size_t count = 0;
  try {
    for (; count < static_cast<std::size_t>(options_.size) && !is_interrupted_; ++count, ++at_.index) {
      const std::optional<Example> example = next_example();
      at_.pass_is_over = !example;
      if (!example) break;
      keep(*example, count < read.size() ? read[count] : read.emplace_back());
      count_past_cursor(*example);
    }
  } catch (...) {
    rethrow_for_example(at_.index);
  }
  return static_cast<std::int64_t>(count);
}

TENTER_BODY std::optional<Example> ExampleReader::next_example() {
  const auto next = [&](std::int64_t index) { return options_.stream->next(request(at_.pass, index, reading)); };
  const auto digest_of = [](const Example& example) {
    std::uint64_t all = 0;
    for (const auto& [name, value] : example) all = digest(value, all);
    return all;
  };
  const bool is_in_doubt = std::exchange(may_have_started_over_, false) && at_.first_example;
  std::optional<Example> example = next(is_in_doubt ? 0 : at_.index);
  if (example && at_.index == 0 && at_.cursor.empty()) at_.first_example = digest_of(*example);
  if (!example || !is_in_doubt || at_.first_example != digest_of(*example)) return example;
  for (std::int64_t index = 1; example && index <= at_.index && !is_interrupted_; ++index) example = next(index);
  return example;
}

TENTER_BODY StateDict ExampleReader::stream_cursor() const {
  StateDict cursor;
  State state = State::saving_to(cursor);
  options_.stream->state(state);
  for (auto& [name, tensor] : cursor) tensor = tensor.owned();
  return cursor;
}

/// The copies then cost no more than the reading, and a resume has no more to read past than a cursor holds.
TENTER_BODY bool ExampleReader::is_cursor_worth_copying() const {
  constexpr std::size_t small_cursor = std::size_t{64} << 10U;
  constexpr std::int64_t batches_between_spare_copies = 64;
  if (at_.cursor.empty()) return true;
  // Without threads a checkpoint takes its own copy, unless a batch has been read and not used.
  if (options_.threads == 0 && at_.past_cursor / options_.size < batches_between_spare_copies) return false;
  std::size_t size = 0;
  for (const auto& [name, tensor] : at_.cursor) size += stored_size(tensor);
  return size <= std::max(small_cursor, bytes_past_cursor_);
}

TENTER_BODY void ExampleReader::copy_cursor() {
  at_.cursor = stream_cursor();
  at_.past_cursor = 0;
  bytes_past_cursor_ = 0;
}

TENTER_COLD_BODY void ExampleReader::catch_up_cursor(StreamPosition& position) {
  if (options_.threads > 0 || !holds_stream_ || !is_between_batches_ || position.past_cursor == 0) return;
  if (position.pass != at_.pass || position.index != at_.index) return;
  copy_cursor();
  position = at_;
}

TENTER_BODY void ExampleReader::count_past_cursor(const Example& example) {
  ++at_.past_cursor;
  for (const auto& [name, value] : example) bytes_past_cursor_ += value.bytes().size();
}

TENTER_BODY void ExampleReader::seek() {
  State state = State::restoring_from(at_.cursor);
  options_.stream->state(state);
  bytes_past_cursor_ = 0;
  std::int64_t index = at_.index - std::exchange(at_.past_cursor, 0);
  try {
    for (; index < at_.index && !is_interrupted_; ++index) {
      const std::optional<Example> example = options_.stream->next(request(at_.pass, index, reading));
      if (!example) throw InvalidArgumentError("the stream ends here, but {} examples have been trained on", at_.index);
      count_past_cursor(*example);
    }
  } catch (...) {
    rethrow_for_example(index);
  }
}

TENTER_BODY void ExampleReader::make(LoadedBatch& batch, std::size_t place) const {
  const std::int64_t index = batch.indices[place];
  const auto finish_example = [&](const Example& example) {
    if (!options_.transform) return keep(example, batch.examples[place]);
    keep(options_.transform(example, request(batch.pass, index, transforming)), batch.examples[place]);
  };
  try {
    if (options_.stream) return finish_example(batch.read[batch.first_read + place]);
    finish_example(options_.example(request(batch.pass, index, reading)));
  } catch (...) {
    rethrow_for_example(index);
  }
}

TENTER_BODY ExampleRequest ExampleReader::request(std::int64_t pass, std::int64_t index, Purpose purpose) const {
  return {index, pass, ExampleRandom(SplitMix64{options_.seed}.branch(purpose).branch(pass).branch(index).state)};
}

// Copies even a tensor that owns its memory: the user's code may write to it again through a span that it holds.
TENTER_BODY void ExampleReader::keep(const Example& example, Example& kept) {
  if (example.empty()) throw InvalidArgumentError("it is empty; return pairs of a node and its value");
  if (kept.size() > example.size()) kept.clear();
  while (kept.size() < example.size()) kept.emplace_back();
  for (std::size_t column = 0; column < example.size(); ++column) {
    const auto& [name, value] = example[column];
    if (!value.has_value()) throw InvalidArgumentError("its tensor for '{}' has no value", name.str());
    kept[column].first = name;
    kept[column].second.reset(value.dtype(), value.shape());
    std::memcpy(kept[column].second.mutable_bytes().data(), value.bytes().data(), value.bytes().size());
  }
}

TENTER_BODY void ExampleReader::rethrow_for_example(std::int64_t index) {
  const std::string place = fmt::format("Loader (example {})", index);
  const auto located = [&place](auto error) {
    error.locate(place);
    return error;
  };
  try {
    throw;
  } catch (const OutOfRangeError& error) {
    // As it is, it would pass for the end of the input, and the run would end well on part of its data.
    std::throw_with_nested(located(InvalidArgumentError(error.what())));
  } catch (Error& error) {
    const std::string before = error.what();
    error.locate(place);
    if (before != error.what()) throw;
    std::throw_with_nested(located(Error(before)));  // it names a place already, and takes no second
  } catch (const std::exception& error) {
    std::throw_with_nested(located(Error(error.what())));
  } catch (...) {
    std::throw_with_nested(located(Error("something was thrown that is no std::exception")));
  }
}

#endif

}  // namespace tenter::detail
