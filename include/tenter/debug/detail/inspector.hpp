// The debugger's commands that only look: list, print, stats, info and variables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/debug/detail/console.hpp"
#include "tenter/debug/detail/run_record.hpp"
#include "tenter/debug/detail/tensor_input.hpp"
#include "tenter/os/pattern.hpp"

namespace tenter::detail {

using TensorFilters = std::map<std::string, TensorFilter>;

/// Throws unless there is such a filter.
inline const TensorFilter& filter_named(const TensorFilters& filters, const std::string& name) {
  if (const auto found = filters.find(name); found != filters.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(filters.size());
  for (const auto& [other, filter] : filters) names.push_back(other);
  throw NotFoundError("no filter '{}'; {}", name, suggest(name, names));
}

template <class B>
class Inspector {
 public:
  /// A node that `record` lacks is computed by a side run, if `may_run`.
  Inspector(SessionRunContext<B>& context, Console& console, const TensorFilters& filters, const RunRecord& record,
            bool may_run)
      : context_(context), console_(console), filters_(filters), record_(record), may_run_(may_run) {}

  /// `commands`, followed by the inspector's own.
  std::vector<Command> with(std::vector<Command> commands) const {
    const auto add = [&](std::vector<std::string> names, auto arguments, auto help, auto method) {
      commands.push_back({std::move(names), arguments, help, [this, method](auto& line) { (this->*method)(line); }});
    };
    add({"list", "lt"}, "[PATTERN] [-o OP] [-f FILTER]", "list the run's tensors, in order", &Inspector::list);
    add({"print", "pt", "p"}, "NAME[SLICE] [-a]", "print a tensor, as in x[0, 2:5]; -a for all", &Inspector::print);
    add({"stats"}, "NAME[SLICE]", "sum a tensor up", &Inspector::stats);
    add({"info", "ni"}, "NODE", "show a node's op, inputs and consumers", &Inspector::info);
    add({"variables", "vars"}, "[PATTERN]", "sum up the model's state as it is now", &Inspector::variables);
    return commands;
  }

  /// Throws, with the nearest names, if there is no such node.
  NodeInfo node(std::string_view name) const {
    const auto found = context_.find(name);
    std::vector<std::string> names;
    for (NodeInfo& info : context_.backend().describe()) {
      if (found && info.name == found->name()) return std::move(info);
      names.push_back(std::move(info.name));
    }
    throw NotFoundError("no node '{}'; {}", name, suggest(name, names));
  }

 private:
  /// A Loop knows no dtypes, and a graph has many kinds of update.
  static bool is_update(const NodeInfo& info) { return info.op == "Update" || (!info.dtype && !info.inputs.empty()); }

  StateDict model_state() const {
    StateDict state;
    context_.backend().save(state, StateScope::all);
    return state;
  }

  Tensor value_of(const std::string& name) const {
    if (!context_.find(name)) {
      const StateDict state = model_state();
      if (const auto saved = state.find(name); saved != state.end()) return saved->second.owned();
    }
    const NodeInfo info = node(name);
    if (is_update(info)) throw ValueError("'{}' is an update, which has no value", info.name);
    if (const auto* entry = record_.find(info.name)) return entry->value;
    if (!may_run_) throw ValueError("'{0}' has not been computed; try 'until {0}'", info.name);
    if (!record_.entries.empty()) console_.say("'{}' was not part of the run; this is its value now", info.name);
    return context_.session().run(info.name, context_.feeds()).tensor().owned();
  }

  /// `word` is a name, with or without a slice.
  Tensor tensor(const std::string& word) const {
    const std::size_t bracket = word.rfind('[');
    if (!word.ends_with(']') || bracket == std::string::npos || context_.find(word)) return value_of(word);
    return slice_of(value_of(word.substr(0, bracket)), word.substr(bracket + 1, word.size() - bracket - 2));
  }

  void list(CommandLine& line) const {
    const std::string op = line.option("-o").value_or("*");
    const auto filter_name = line.option("-f");
    const std::string pattern = line.optional_word().value_or("*");
    line.finish();
    const TensorFilter* filter = filter_name ? &filter_named(filters_, *filter_name) : nullptr;
    if (record_.entries.empty()) throw StateError("nothing has been computed yet; 'run' or 'step' first");

    std::vector<const RunRecord::Entry*> chosen;
    std::size_t name_width = 0;
    std::size_t op_width = 0;
    for (const auto& entry : record_.entries) {
      if (!matches(pattern, entry.node.name) || !matches(op, entry.node.op) || (filter && !entry.passes(*filter)))
        continue;
      chosen.push_back(&entry);
      name_width = std::max(name_width, entry.node.name.size());
      op_width = std::max(op_width, entry.node.op.size());
    }
    for (const auto* entry : chosen) {
      console_.say("  {:<{}}  {:<{}}  {}", entry->node.name, name_width, entry->node.op, op_width,
                   entry->value.has_value() ? type_text(entry->value) : "update");
    }
    console_.say("{} of {} nodes", chosen.size(), record_.entries.size());
  }

  void print(CommandLine& line) const {
    const bool whole = line.flag("-a");
    const std::string word = line.word("the name");
    line.finish();
    const Tensor value = tensor(word);
    console_.say("{}: {}\n{}", word, type_text(value), TensorLayout(value, whole).text());
  }

  void stats(CommandLine& line) const {
    const std::string word = line.word("the name");
    line.finish();
    console_.say("{}: {}", word, summary_text(tensor(word)));
  }

  void info(CommandLine& line) const {
    const std::string name = line.word("the node");
    line.finish();
    const NodeInfo subject = node(name);
    const bool typed = subject.dtype && subject.shape;
    console_.say("{}{}", node_text(subject),
                 typed ? fmt::format(": {} {}", to_string(*subject.dtype), to_string(*subject.shape)) : "");
    for (const std::string& input : subject.inputs) console_.say("  input     {}", node_text(node(input)));
    for (const NodeInfo& other : context_.backend().describe()) {
      if (std::count(other.inputs.begin(), other.inputs.end(), subject.name) == 0) continue;
      console_.say("  consumer  {}", node_text(other));
    }
  }

  void variables(CommandLine& line) const {
    const std::string pattern = line.optional_word().value_or("*");
    line.finish();
    StateDict state = model_state();
    std::erase_if(state, [&](const auto& entry) { return !matches(pattern, entry.first); });
    for (const auto& [name, value] : state) console_.say("  {}: {}", name, summary_text(value));
    if (state.empty()) console_.say("no variable matches '{}'", pattern);
  }

  SessionRunContext<B>& context_;
  Console& console_;
  const TensorFilters& filters_;
  const RunRecord& record_;
  bool may_run_;
};

}  // namespace tenter::detail
