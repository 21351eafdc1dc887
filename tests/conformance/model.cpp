#include "conformance/model.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <sstream>

#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/math.hpp"
#include "tenter/graph/ops/state.hpp"

namespace behaviour {
using namespace tenter;

namespace {

/// A scalar op with side effects.
struct Effect final : Op {
  explicit Effect(std::function<double(const Inputs&)> function) : function(std::move(function)) {}
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override { out = function(in); }
  std::function<double(const Inputs&)> function;
};

std::string reference_to(const detail::Target<Graph>& target) { return (target.by_name() ? "@" : "") + target.name(); }

}  // namespace

Model::Model(const Json& lines, Trace& trace, ManualClock& clock) : trace_(trace), clock_(clock) {
  for (const Json& line : lines) {
    std::istringstream words(line.get<std::string>());
    std::string name;
    std::string equals;
    std::string op;
    words >> name >> equals >> op;
    nodes_[name] = build(name, op, {std::istream_iterator<std::string>(words), {}});
  }
}

Node Model::operand(const std::string& word, DType dtype) {
  if (const auto found = nodes_.find(word); found != nodes_.end()) {
    return found->second.dtype() == dtype ? found->second : cast(found->second, dtype);
  }
  return dtype == DType::int64 ? graph.constant(std::stoll(word)) : graph.constant(std::stod(word));
}

Node Model::build(const std::string& name, const std::string& op, const std::vector<std::string>& arguments) {
  const auto input = [&](std::size_t i) { return operand(arguments.at(i)); };
  if (op == "const") return graph.constant(std::stod(arguments.at(0)), name);
  if (op == "placeholder") return graph.placeholder<double>(name);
  if (op == "variable") return graph.variable(name, std::stod(arguments.at(0)));
  if (op == "global_step") return graph.variable("global_step", std::stoll(arguments.at(0)));
  if (op == "add") return named(input(0) + input(1), name);
  if (op == "sub") return named(input(0) - input(1), name);
  if (op == "mul") return named(input(0) * input(1), name);
  if (op == "div") return named(input(0) / input(1), name);
  if (op == "sqrt") return named(sqrt(input(0)), name);
  if (op == "assign" || op == "assign_add") {
    const Node variable = nodes_.at(arguments.at(0));
    const Node value = operand(arguments.at(1), variable.dtype());
    return named(op == "assign" ? assign(variable, value) : assign_add(variable, value), name);
  }
  if (op == "group") {
    std::vector<Node> members(arguments.size());
    for (std::size_t i = 0; i < members.size(); ++i) members[i] = nodes_.at(arguments[i]);
    return group(members, name);
  }
  if (op == "summary") {
    const Node summary = scalar_summary(arguments.at(0), input(1));
    named(summary, name);
    return summary;
  }
  if (op == "counted") {
    const auto count = [this, name](const Inputs& in) {
      trace_.emit("graph", "eval", {{"node", name}});
      return in[0].scalar();
    };
    return graph.add(Effect(count), {input(0)}, name);
  }
  if (op == "source") {
    const auto next = [arguments, taken = std::size_t{0}](const Inputs&) mutable {
      if (taken == arguments.size()) throw OutOfRangeError("the source is used up");
      return std::stod(arguments[taken++]);
    };
    return graph.add(Effect(next), {}, name);
  }
  if (op == "sleep") {
    const auto pass_time = [this, time = Seconds(std::stod(arguments.at(0)) / 1000)](const Inputs&) {
      clock_.advance(time);
      return 0.0;
    };
    return graph.add(Effect(pass_time), {}, name);
  }
  throw std::runtime_error("unknown op " + op);
}

NodeName Model::name(const std::string& reference) const {
  if (reference.starts_with('@')) return reference.substr(1);
  return nodes_.at(reference);
}

std::vector<std::string> leaves(const Json& references) {
  std::vector<std::string> pointers;
  const Json flat = references.flatten();
  for (const auto& item : flat.items()) {
    if (item.value().is_string()) pointers.push_back(item.key());
  }
  // By number, or "/10" would precede "/2".
  if (references.is_array()) {
    std::stable_sort(pointers.begin(), pointers.end(), [](const std::string& a, const std::string& b) {
      return std::stoi(a.substr(1)) < std::stoi(b.substr(1));
    });
  }
  return pointers;
}

std::vector<NodeName> Model::names(const Json& references) const {
  std::vector<NodeName> result;
  for (const std::string& leaf : leaves(references)) result.push_back(name(references.at(Json::json_pointer(leaf))));
  return result;
}

Fetches<> Model::fetches(const Json& references) const {
  Fetches<> result;
  for (const std::string& leaf : leaves(references)) {
    const std::string reference = references.at(Json::json_pointer(leaf));
    result.add((reference.starts_with('@') ? Fetch<>(name(reference)) : Fetch<>(nodes_.at(reference))).as(leaf));
  }
  return result;
}

Feeds<> Model::feeds(const Json& values) const {
  Feeds<> result;
  for (const auto& item : values.items()) {
    const Json& given = item.value();
    const Tensor value =
        given.is_array() ? Tensor::of({std::ssize(given)}, given.get<std::vector<double>>()) : Tensor(to_number(given));
    if (item.key().starts_with('@')) {
      result.add(name(item.key()), value);
    } else {
      result.add(nodes_.at(item.key()), value);
    }
  }
  return result;
}

SessionRunArgs<> Model::args(const Json& spec) const {
  const Json options = spec.value("options", Json::object());
  return {fetches(spec.value("fetches", Json())),
          feeds(spec.value("feeds", Json::object())),
          {.timeout = Seconds(options.value("timeout_ms", 0.0) / 1000), .trace = options.value("trace", false)}};
}

Json Model::try_to_add(const std::string& name) {
  std::string given;
  const Json error = error_of([&] { given = graph.constant(0.0, name).name(); });
  return error.is_null() ? Json{{"name", given}} : Json{{"error", error}};
}

Json describe(const RunOptions& options) {
  return {{"timeout_ms", std::round(options.timeout.count() * 1000)}, {"trace", options.trace}};
}

Json describe(const SessionRunArgs<>& args) {
  Json fetches;
  Json feeds;
  for (const auto& fetch : args.fetches) fetches[Json::json_pointer(std::string(fetch.key()))] = reference_to(fetch);
  for (const auto& feed : args.feeds) feeds[reference_to(feed)] = from_tensor(feed.value);
  return {{"fetches", fetches}, {"feeds", feeds}};
}

}  // namespace behaviour
