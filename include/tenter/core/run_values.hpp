// The answers to one requester's fetches, read back by position, node, name or key.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/run_args.hpp"

namespace tenter {
namespace detail {

/// The ways to read results, for a `Derived` that has `fetches_` and `values_`.
template <class Derived, class B>
class ResultAccess {
 public:
  std::size_t size() const { return self().values_.size(); }
  bool empty() const { return size() == 0; }

  /// The backend's own value. A copy stays valid after later runs.
  template <class Key>
  const ValueOf<B>& operator[](const Key& key) const {
    return self().values_[position(key)];
  }

  /// The value on the host. It may borrow the backend's memory: `owned()` makes it safe to keep.
  template <class Key = int>
  Tensor tensor(const Key& key = 0) const {
    return B::to_host((*this)[key]);
  }

  template <class Key = int>
  double scalar(const Key& key = 0) const {
    return B::to_host((*this)[key]).scalar();
  }

 private:
  const Derived& self() const { return static_cast<const Derived&>(*this); }

  template <class Key>
  std::size_t position(const Key& key) const {
    const auto& fetches = self().fetches_;
    if constexpr (std::is_integral_v<Key>) {
      if (static_cast<std::size_t>(key) < size()) return static_cast<std::size_t>(key);
      no_position(static_cast<std::int64_t>(key));
    } else if constexpr (Text<Key>) {
      const std::string_view name = key;
      for (std::size_t i = 0; i < size(); ++i) {
        if (fetches[i].key() == name && !name.empty()) return i;
      }
      for (std::size_t i = 0; i < size(); ++i) {
        const std::string_view asked = bare_name(fetches[i].name_.view());
        if ((fetches[i].by_name_ && asked == bare_name(name)) || fetches[i].node_.name() == bare_name(name)) return i;
      }
      not_fetched(name);
    } else {
      for (std::size_t i = 0; i < size(); ++i) {
        if (fetches[i].node_ == key) return i;
      }
      not_fetched(key.name());
    }
  }

  [[noreturn]] TENTER_NOINLINE void no_position(std::int64_t key) const {
    throw NotFoundError("there is no result at position {}: {} were fetched", key, size());
  }

  [[noreturn]] void not_fetched(std::string_view name) const {
    std::vector<std::string> names;
    for (const auto& fetch : self().fetches_) {
      names.emplace_back(fetch.key().empty() ? std::string(fetch.node_.name()) : std::string(fetch.key()));
    }
    throw NotFoundError("'{}' was not fetched in this run; {}", name,
                        names.empty() ? "nothing was" : suggest(name, names));
  }
};

}  // namespace detail

/// What a hook gets in `after_run`. A view: it ends with that call.
///
/// `values[key]` is the backend's value, `tensor(key)` the same on the host, and `scalar(key)` one number. A key is a
/// position, a node, a name, or a label given by `Fetch::as`.
template <class B = Graph>
class SessionRunValues : public detail::ResultAccess<SessionRunValues<B>, B> {
 public:
  SessionRunValues(std::span<const Fetch<B>> fetches, std::span<const detail::ValueOf<B>> values,
                   const RunOptions& options, const RunMetadata& metadata)
      : fetches_(fetches), values_(values), options_(options), metadata_(metadata) {}

  /// As merged from the caller and every hook.
  const RunOptions& options() const { return options_; }
  const RunMetadata& run_metadata() const { return metadata_; }

 private:
  friend detail::ResultAccess<SessionRunValues, B>;
  std::span<const Fetch<B>> fetches_;
  std::span<const detail::ValueOf<B>> values_;
  const RunOptions& options_;
  const RunMetadata& metadata_;
};

/// What `run` returns. It owns its values.
template <class B = Graph>
class RunResults : public detail::ResultAccess<RunResults<B>, B> {
 public:
  RunResults() noexcept {}  // NOLINT(modernize-use-equals-default): `= default` would zero the storage
  RunResults(const Fetches<B>& fetches, std::span<detail::ValueOf<B>> values, RunMetadata metadata)
      : fetches_(fetches), metadata_(std::move(metadata)) {
    for (auto& value : values) values_.emplace_back(std::move(value));
  }

  const RunMetadata& run_metadata() const { return metadata_; }

 private:
  friend detail::ResultAccess<RunResults, B>;
  friend detail::MergedRun<B>;
  Fetches<B> fetches_;
  detail::SmallVector<detail::ValueOf<B>, 8> values_;
  RunMetadata metadata_;
};

}  // namespace tenter
