// What a caller or a hook asks of a run: fetches, feeds and options.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/small_vector.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter {
namespace detail {

/// A string that stays off the heap at the usual lengths of names, and costs one store while it is empty.
class Label {
 public:
  Label() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage
  explicit Label(std::string_view text) { assign(text); }
  Label(const Label& other) {
    if (other.size_ > 0) assign(other.view());
  }
  Label(Label&& other) noexcept { *this = std::move(other); }
  Label& operator=(const Label& other) { return *this = Label(other); }  // NOLINT(bugprone-unhandled-self-assignment)
  Label& operator=(Label&& other) noexcept {
    if (this == &other) return *this;
    release();
    size_ = std::exchange(other.size_, 0);
    if (size_ > 0) letters_ = other.letters_;
    return *this;
  }
  ~Label() { release(); }

  std::string_view view() const { return {is_long() ? letters_.elsewhere : letters_.here, size_}; }

 private:
  bool is_long() const { return size_ > sizeof(letters_.here); }
  void assign(std::string_view text) {
    if (text.size() > sizeof(letters_.here)) letters_.elsewhere = new char[text.size()];
    size_ = text.size();
    text.copy(is_long() ? letters_.elsewhere : letters_.here, size_);
  }
  void release() noexcept {
    if (is_long()) [[unlikely]]
      delete[] letters_.elsewhere;
  }

  std::size_t size_ = 0;
  union {
    char here[48];
    char* elsewhere;
  } letters_;
};

template <class T>
concept Text = std::convertible_to<const T&, std::string_view>;

template <class Range, class Item>
concept RangeOf = !Text<Range> && requires(const Range& range) {
  { *std::begin(range) } -> std::convertible_to<Item>;
};

template <class B>
class MergedRun;
template <class Derived, class B>
class ResultAccess;

/// A node, or a name that the session will turn into one.
template <class B>
class Target {
 public:
  Target(const NodeOf<B>& node) : node_(node) {}
  template <Text Name>
  Target(const Name& name) : name_(name), by_name_(true) {}

  /// The name that was given, or else the node's.
  std::string name() const { return by_name_ ? std::string(name_.view()) : std::string(node_.name()); }
  bool by_name() const { return by_name_; }
  bool is_for(const NodeOf<B>& node) const { return by_name_ ? bare_name(name_.view()) == node.name() : node_ == node; }

 private:
  friend MergedRun<B>;
  template <class, class>
  friend class ResultAccess;

  NodeOf<B> node_{};
  Label name_;
  bool by_name_ = false;
};

/// Up to eight requests live inside the list; more go to the heap.
template <class Item>
class RequestList : public SmallVector<Item, 8> {
 public:
  RequestList() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage
  RequestList(std::initializer_list<Item> items) { this->append(items); }
  template <RangeOf<Item> Range>
  RequestList(const Range& items) {
    this->append(items);
  }
};

}  // namespace detail

/// A node or a name to compute, with an optional key to read it back by.
template <class B = Graph>
class Fetch : public detail::Target<B> {
 public:
  using detail::Target<B>::Target;
  Fetch as(std::string_view new_key) const {
    Fetch keyed = *this;
    keyed.key_ = detail::Label(new_key);
    return keyed;
  }
  /// Empty unless given by `as`.
  std::string_view key() const { return key_.view(); }

 private:
  detail::Label key_;
};

/// One fetch, or a list of them: `loss`, `"loss"`, `{train_op, "loss"}`, or a vector of nodes or names.
template <class B = Graph>
struct Fetches : detail::RequestList<Fetch<B>> {
  using detail::RequestList<Fetch<B>>::RequestList;
  Fetches() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage
  Fetches(const detail::NodeOf<B>& node) { this->emplace_back(node); }
  Fetches(const char* name) { this->emplace_back(name); }
  Fetches(const std::string& name) { this->emplace_back(name); }
  Fetches(std::string_view name) { this->emplace_back(name); }
  Fetches(const NodeName& name) { this->emplace_back(name); }

  void add(Fetch<B> fetch) { this->emplace_back(std::move(fetch)); }
};

/// The value that a node takes for one run.
template <class B = Graph>
struct Feed : detail::Target<B> {
  Feed(const detail::NodeOf<B>& node, detail::ValueOf<B> value) : detail::Target<B>(node), value(std::move(value)) {}
  template <detail::Text Name>
  Feed(const Name& name, detail::ValueOf<B> value) : detail::Target<B>(name), value(std::move(value)) {}

  detail::ValueOf<B> value;
};

/// As in `{{x, images}, {"y", labels}}`.
template <class B = Graph>
struct Feeds : detail::RequestList<Feed<B>> {
  using detail::RequestList<Feed<B>>::RequestList;
  Feeds() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage

  template <class NodeOrName>
  void add(const NodeOrName& target, detail::ValueOf<B> value) {
    this->emplace_back(target, std::move(value));
  }
};

struct RunOptions {
  /// Zero means none. Of several, the smallest wins.
  Seconds timeout{};
  /// Times every node into the run's metadata. The run is traced if anyone asks.
  bool trace = false;
  /// Shown every node of the run. All that are given are served.
  NodeWatcher* watcher = nullptr;
};

namespace detail {

/// Not a constant on purpose: GCC would first zero the whole of an aggregate that holds one, inline lists and all.
inline RunOptions no_run_options() { return {}; }

}  // namespace detail

/// What a hook adds to a run. Up to eight fetches and eight feeds cost no allocation.
template <class B = Graph>
struct SessionRunArgs {
  Fetches<B> fetches{};
  Feeds<B> feeds{};
  RunOptions options = detail::no_run_options();
};

}  // namespace tenter
