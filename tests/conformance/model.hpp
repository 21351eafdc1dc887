// A case's graph, and the translation of its fetches, feeds and options.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "conformance/trace.hpp"
#include "tenter/tenter.hpp"  // whole, since it says which templates the library has compiled

namespace behaviour {

class Model {
 public:
  /// `lines` are as in "y = mul x 2".
  Model(const Json& lines, Trace& trace, tenter::ManualClock& clock);

  /// "y" is a node's handle, and "@y" a name that the library must look up.
  tenter::NodeName name(const std::string& reference) const;
  /// The leaves of a reference, or of lists and maps of them.
  std::vector<tenter::NodeName> names(const Json& references) const;
  /// Flat, each keyed by its JSON pointer within `references`.
  tenter::Fetches<> fetches(const Json& references) const;
  tenter::Feeds<> feeds(const Json& values) const;
  /// From the "fetches", "feeds" and "options" of `spec`.
  tenter::SessionRunArgs<> args(const Json& spec) const;

  /// Adds a constant, and describes how that went.
  Json try_to_add(const std::string& name);

  tenter::Graph graph;

 private:
  tenter::Node build(const std::string& name, const std::string& op, const std::vector<std::string>& arguments);
  tenter::Node operand(const std::string& word, tenter::DType dtype = tenter::DType::float64);

  Trace& trace_;
  tenter::ManualClock& clock_;
  std::map<std::string, tenter::Node> nodes_;
};

/// The JSON pointers of the leaves, in the order of `Model::names` and `Model::fetches`.
std::vector<std::string> leaves(const Json& references);

/// The results in the shape of `references`.
template <class Results>
Json nested(const Json& references, const Results& results) {
  Json shaped = references;
  std::size_t position = 0;
  for (const std::string& leaf : leaves(references))
    shaped[Json::json_pointer(leaf)] = from_tensor(results[position++]);
  return shaped;
}

Json describe(const tenter::RunOptions& options);
Json describe(const tenter::SessionRunArgs<>& args);

}  // namespace behaviour
