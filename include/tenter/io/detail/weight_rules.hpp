// The patterns by which `load_weights` and `save_weights` rename, skip and transpose tensors.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/state_dict.hpp"
#include "tenter/io/detail/name_pattern.hpp"
#include "tenter/io/detail/pytorch_layout.hpp"

namespace tenter::detail {

class WeightRules {
 public:
  /// Of `LoadWeightsOptions` or `SaveWeightsOptions`.
  template <class Options>
  explicit WeightRules(const Options& options)
      : rename_(options.rename),
        skip_(options.skip),
        transpose_(options.transpose),
        keep_layout_(options.keep_layout) {}

  /// Throws for a pattern that matches none of `sources`. One under `skip` may match one of `weights` instead.
  void check(const std::vector<std::string>& sources, const StateDict& weights) const {
    for (const auto& [from, to] : rename_) {
      require_match("rename", from, sources);
      if (std::count(to.begin(), to.end(), '*') > std::count(from.begin(), from.end(), '*')) {
        throw ValueError("cannot rename '{}' to '{}', which has more stars", from, to);
      }
    }
    for (const auto& pattern : transpose_) require_match("transpose", pattern, sources);
    for (const auto& pattern : keep_layout_) require_match("keep_layout", pattern, sources);
    std::vector<std::string> either = sources;
    for (const auto& [name, weight] : weights) either.push_back(name);
    for (const auto& pattern : skip_) require_match("skip", pattern, either);
  }

  bool skips(std::string_view name) const { return any_matches(skip_, name); }

  std::string renamed(const std::string& name) const {
    for (const auto& [from, to] : rename_) {
      if (const auto parts = match_name(from, name)) return fill_name(to, *parts);
    }
    return name;
  }

  /// Whether the tensor `name`, which becomes `target`, changes its layout. Throws where a mistake would go unnoticed.
  bool transposes(const std::string& name, const Shape& shape, const std::string& target, bool is_from_pytorch) const {
    if (!has_layout(shape) || any_matches(keep_layout_, name)) return false;
    if (any_matches(transpose_, name)) return true;
    const bool crosses_over =
        name.ends_with("weight") == is_from_pytorch && target.ends_with("weight") != is_from_pytorch;
    if (!crosses_over || transposed(shape) != shape || shape.count() <= 1) return false;
    throw ValueError(
        "'{}' is square, so its shape cannot show whether it fits '{}' as it is; list it under 'transpose' (PyTorch "
        "stores a weight as [out, in, ...]) or under 'keep_layout'",
        name, target);
  }

 private:
  static bool any_matches(const std::vector<std::string>& patterns, std::string_view name) {
    return std::any_of(patterns.begin(), patterns.end(), [&](const auto& each) { return match_name(each, name); });
  }

  static void require_match(std::string_view rule, const std::string& pattern, const std::vector<std::string>& names) {
    if (std::any_of(names.begin(), names.end(), [&](const auto& name) { return match_name(pattern, name); })) return;
    throw NotFoundError("the {} pattern '{}' matches nothing; {}", rule, pattern, suggest(pattern, names));
  }

  std::vector<std::pair<std::string, std::string>> rename_;
  std::vector<std::string> skip_;
  std::vector<std::string> transpose_;
  std::vector<std::string> keep_layout_;
};

}  // namespace tenter::detail
