// Notes on a node the call that made it, for the digest of a loss. A function needs that if it has options, or if it
// builds its result from other ops. Stored runs hold the digest, so a call's name and numbers must stay as they are.
#pragma once

#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/node.hpp"

namespace tenter::detail {

struct WrittenCall {
  const char* name = "";
  std::vector<Node> arguments{};
  std::vector<double> options{};
};

/// An option as numbers: a number, a bool or an enum as one, and a list as its length and its elements.
template <class T>
void append_option(std::vector<double>& numbers, const T& option) {
  if constexpr (requires { option.begin(); }) {
    numbers.push_back(static_cast<double>(option.end() - option.begin()));
    for (const auto element : option) numbers.push_back(static_cast<double>(element));
  } else {
    numbers.push_back(static_cast<double>(option));
  }
}

TENTER_NOINLINE inline Node note_call(Node result, WrittenCall call) {
  std::erase(call.arguments, Node());
  data(result).written = std::make_shared<WrittenCall>(std::move(call));
  return result;
}

/// Returns `result`, which must be a node that the call has added. Empty arguments are left out.
template <class... Options>
Node as_written(Node result, const char* name, std::initializer_list<Node> arguments, const Options&... options) {
  WrittenCall call{name, arguments};
  (append_option(call.options, options), ...);
  return note_call(result, std::move(call));
}

}  // namespace tenter::detail
