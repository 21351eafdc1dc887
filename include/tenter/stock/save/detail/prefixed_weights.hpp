// One of several models among a backend's weights, such as a moving average beside the model that trains.
#pragma once

#include <string>

#include "tenter/core/state.hpp"

#ifdef TENTER_CORE_BODIES
#include <algorithm>
#include <cctype>
#include <vector>

#include "tenter/core/detail/suggest.hpp"
#endif

namespace tenter::detail {

/// Under their names without the prefix. Throws if there are none.
StateDict weights_under(const std::string& prefix, const StateDict& weights);
/// The prefix under which every other weight has a twin, or nothing.
std::string prefix_of_copy(const StateDict& weights);

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY StateDict weights_under(const std::string& prefix, const StateDict& weights) {
  if (prefix.empty()) return weights;
  StateDict part;
  std::vector<std::string> names;
  for (const auto& [name, weight] : weights) {
    names.push_back(name);
    if (!name.starts_with(prefix)) continue;
    // "ema" means "ema." or "ema/", and not "email".
    const std::size_t rest = name.find_first_not_of("./", prefix.size());
    if (rest == prefix.size() && std::isalnum(static_cast<unsigned char>(prefix.back())) != 0) continue;
    part[rest == std::string::npos ? name : name.substr(rest)] = weight;
  }
  if (part.empty()) throw NotFoundError("no weight's name starts with '{}'; {}", prefix, suggest(prefix, names));
  return part;
}

TENTER_COLD_BODY std::string prefix_of_copy(const StateDict& weights) {
  const auto shorter = [](const auto& a, const auto& b) { return a.first.size() < b.first.size(); };
  const std::string& shortest = std::min_element(weights.begin(), weights.end(), shorter)->first;
  for (const auto& [candidate, ignored] : weights) {
    if (candidate == shortest || !candidate.ends_with(shortest)) continue;
    std::string prefix = candidate.substr(0, candidate.size() - shortest.size());
    const auto has_twin = [&](const auto& entry) {
      const auto twin = weights.find(prefix + entry.first);
      return entry.first.starts_with(prefix) || (twin != weights.end() && twin->second.shape() == entry.second.shape());
    };
    if (std::all_of(weights.begin(), weights.end(), has_twin)) return prefix;
  }
  return {};
}

#endif

}  // namespace tenter::detail
