// The ranges that `Trainer::epochs` and `Trainer::steps` return. They only turn `for` loops into calls of `OwnLoop`.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <iterator>
#include <optional>
#include <type_traits>
#include <utility>

#include "tenter/core/detail/batch_numbers.hpp"
#include "tenter/core/detail/examples_in.hpp"
#include "tenter/train/own_loop.hpp"

namespace tenter::detail {

/// Finds `begin` and `end` as a `for` loop does. std::ranges asks for more than libtorch's loaders, for one, offer.
namespace as_for_does {
using std::begin;
using std::end;
auto begin_of(auto& range) { return begin(range); }
auto end_of(auto& range) { return end(range); }
}  // namespace as_for_does

/// A libtorch loader with worker threads refuses a new pass while batches of the last one are under way. It has no
/// public way to drop them, and reading on to the end of its data could take hours.
template <class Range>
void drop_read_ahead(Range& range) {
  if constexpr (requires {
                  typename Range::BatchRequestType;
                  range.options().max_jobs;
                  range.join();
                }) {
    struct Loader : Range {
      static void drain(Range& loader) { (loader.*&Loader::shuttle_).drain(); }
    };
    Loader::drain(range);
  }
}

/// Only an integer that the range holds counts. One that it computes may be drawn anew, where a resume puts the
/// generator back afterwards.
template <class Element>
concept StoredIndex = std::is_lvalue_reference_v<Element> && std::integral<std::remove_cvref_t<Element>>;
template <class Element>
concept StoredIndices = std::is_lvalue_reference_v<Element> && requires(Element element) {
  requires std::integral<std::remove_cvref_t<decltype(*element.data())>>;
  element.size();
  element.begin();
  requires !HasExamples<std::remove_cvref_t<Element>> && !EigenDense<std::remove_cvref_t<Element>>;
};

template <class Element>
Fingerprint fingerprint_of(const std::remove_reference_t<Element>& element) {
  // Of a long list, the first few tell as much as all.
  constexpr std::size_t most_indices = 8;
  Fingerprint made;
  if constexpr (std::integral<decltype(extent_of_batch(element))>) made.size = extent_of_batch(element);
  if constexpr (HasExamples<std::remove_cvref_t<Element>>) made.examples = examples_in(element);
  if constexpr (StoredIndex<Element>) made.indices = static_cast<std::uint64_t>(element);
  if constexpr (StoredIndices<Element>) {
    std::uint64_t digest = 0;
    for (std::size_t i = 0; i < most_indices && i < static_cast<std::size_t>(element.size()); ++i)
      digest = SplitMix64::mix(digest + static_cast<std::uint64_t>(element.data()[i]) + 1);
    made.indices = digest;
  }
  return made;
}

/// One pass over the user's range. `Range` is a reference for a range of the caller's, and a value for a temporary.
template <class Range>
class RangeReader final : public Reader {
  using Iterator = decltype(as_for_does::begin_of(std::declval<Range&>()));
  using End = decltype(as_for_does::end_of(std::declval<Range&>()));
  static constexpr bool sized = requires(Range & range) { requires std::integral<decltype(std::size(range))>; };

  static constexpr bool jumps = sized && requires(Iterator & iterator) { iterator += 1; };

 public:
  using Element = decltype(*std::declval<Iterator&>());
  static constexpr bool has_indices = StoredIndex<Element> || StoredIndices<Element>;
  static constexpr bool measurable = has_indices || std::integral<decltype(extent_of_batch(std::declval<Element>()))>;

  explicit RangeReader(Range&& range) : range_(std::forward<Range>(range)) {}
  RangeReader(const RangeReader&) = delete;
  RangeReader& operator=(const RangeReader&) = delete;
  ~RangeReader() {
    if (at_) drop_read_ahead(range_);
  }

  std::optional<std::int64_t> size() override {
    if constexpr (sized) return static_cast<std::int64_t>(std::size(range_));
    return std::nullopt;
  }

  bool pull() override {
    if (at_) {
      ++*at_;
    } else {
      drop_read_ahead(range_);
      at_.emplace(as_for_does::begin_of(range_));
      end_.emplace(as_for_does::end_of(range_));
    }
    return *at_ != *end_;
  }

  bool seek(std::int64_t count) override {
    if constexpr (jumps && !has_indices) {
      pull();
      *at_ += count - 1;
      return true;
    }
    return false;
  }

  bool has_random_access() const override { return jumps; }

  Fingerprint fingerprint() override {
    if constexpr (measurable) return fingerprint_of<Element>(current());
    return {};
  }

  decltype(auto) current() {
    return show_to_rehearsal([this]() -> decltype(auto) { return **at_; });
  }

 private:
  Range range_;
  std::optional<Iterator> at_;
  std::optional<End> end_;
};

/// The iterator of a single-pass range whose state lives in the range itself.
template <class Range>
struct Cursor {
  decltype(auto) operator*() const { return range->current(); }
  Cursor& operator++() {
    range->next();
    return *this;
  }
  bool operator==(std::default_sentinel_t) const { return !range->active(); }

  Range* range;
};

/// Knows whether the loop over it is being left from within its body, and whether by an exception.
class LoopRange {
 public:
  LoopRange() = default;
  LoopRange(const LoopRange&) = delete;
  LoopRange& operator=(const LoopRange&) = delete;

  std::default_sentinel_t end() const { return {}; }
  bool active() const { return active_; }

 protected:
  bool unwinding() const { return std::uncaught_exceptions() > exceptions_; }

  bool active_ = false;

 private:
  int exceptions_ = std::uncaught_exceptions();
};

class EpochRange : public LoopRange {
 public:
  explicit EpochRange(OwnLoop& loop) : loop_(loop) {}
  ~EpochRange() noexcept(false) {
    if (!active_) return;
    if (unwinding()) {
      loop_.abandon();
    } else {
      loop_.leave_loop();
    }
  }

  Cursor<EpochRange> begin() {
    next();
    return {this};
  }
  std::int64_t current() const { return loop_.epoch(); }
  void next() { active_ = loop_.next_epoch(); }

 private:
  OwnLoop& loop_;
};

/// For an epoch whose batches come from an input, which has given its length.
class Counter final : public Reader {
 public:
  std::optional<std::int64_t> size() override { return std::nullopt; }
  bool pull() override { return true; }
  bool seek(std::int64_t) override { return true; }
  bool has_random_access() const override { return true; }
  Fingerprint fingerprint() override { return {}; }
};

/// The steps of a run that has no epochs, or of an epoch that has no range.
class UpdateRange : public LoopRange {
 public:
  explicit UpdateRange(OwnLoop& loop) : loop_(loop), is_in_epoch_(loop.is_above_steps()) {}
  ~UpdateRange() noexcept(false) {
    if (!active_) return;
    if (unwinding()) {
      loop_.abandon();
    } else if (is_in_epoch_) {
      loop_.leave_steps();
    } else {
      loop_.leave_loop();
    }
  }

  Cursor<UpdateRange> begin() {
    active_ = is_in_epoch_ ? loop_.first_step(counter_) : loop_.next_update();
    return {this};
  }
  std::int64_t current() const { return loop_.coming_update(); }
  void next() { active_ = is_in_epoch_ ? loop_.next_step(counter_) : loop_.next_update(); }

 private:
  OwnLoop& loop_;
  bool is_in_epoch_;
  Counter counter_;
};

template <class Range>
class StepRange : public LoopRange {
 public:
  StepRange(OwnLoop& loop, Range&& range) : loop_(loop), reader_(std::forward<Range>(range)) {}
  /// A `break` or a `return` finishes its step here, before any later code can change what the hooks read.
  ~StepRange() noexcept(false) {
    if (!active_) return;
    if (unwinding()) {
      loop_.abandon();
    } else {
      loop_.leave_steps();
    }
  }

  Cursor<StepRange> begin() {
    active_ = loop_.first_step(reader_);
    return {this};
  }
  decltype(auto) current() {
    using Element = decltype(reader_.current());
    if constexpr (RangeReader<Range>::measurable &&
                  (std::is_reference_v<Element> || std::is_move_constructible_v<Element>)) {
      return measured<Element>();
    } else {
      return reader_.current();
    }
  }
  void next() { active_ = loop_.next_step(reader_); }

 private:
  template <class Element>
  Element measured() {
    Element element = reader_.current();
    loop_.note_element(fingerprint_of<Element>(element));

    if constexpr (std::is_reference_v<Element>) {
      return static_cast<Element>(element);
    } else {
      return element;
    }
  }

  OwnLoop& loop_;
  RangeReader<Range> reader_;
};

}  // namespace tenter::detail
