// `predict`: what nodes give for a whole input.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/session.hpp"
#include "tenter/stock/evaluate/detail/gathered_rows.hpp"
#include "tenter/stock/evaluate/inference_input.hpp"

namespace tenter {
namespace detail {

/// Runs `names` on every example of `input`, in order and in evaluation mode, and hands over each batch's values.
template <class B>
void run_over(Session<B>& session, const InferenceInput<B>& input, std::span<const NodeName> names,
              const std::function<void(std::span<const Tensor>)>& take) {
  if (!input.read) throw ValueError("the input is empty; give Batches, a Loader or a function");
  Fetches<B> fetches;
  for (const NodeName& name : names) fetches.add(session.node(name));
  std::shared_ptr<void> scope;
  if constexpr (requires { session.backend().evaluation_scope(); }) scope = session.backend().evaluation_scope();

  std::vector<Tensor> values;
  const auto visit = [&](Feeds<B> feeds) {
    const RunResults<B> results = session.run(fetches, std::move(feeds));
    values.clear();
    for (std::size_t i = 0; i < names.size(); ++i) values.push_back(results.tensor(i));
    take(values);
  };
  try {
    input.read({.visit = visit, .whole_and_in_order = true});
  } catch (const OutOfRangeError&) {  // one way for an input to end
  }
  if (values.empty() && !names.empty()) throw ValueError("the input gave no example");
}

}  // namespace detail

/// For each node, its values for all batches, joined along the first axis; a scalar gives one element a batch. Every
/// example is there, in the order of the data, whatever the input's `shuffle` and `drop_last` say.
template <class B>
std::vector<Tensor> predict(Session<B>& session, const std::type_identity_t<InferenceInput<B>>& input,
                            std::initializer_list<NodeName> names) {
  std::vector<detail::GatheredRows> columns(names.size());
  detail::run_over<B>(session, input, names, [&](std::span<const Tensor> values) {
    for (std::size_t i = 0; i < values.size(); ++i) columns[i].add(values[i], names.begin()[i]);
  });
  std::vector<Tensor> gathered(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) gathered[i] = columns[i].take();
  return gathered;
}

template <class B>
Tensor predict(Session<B>& session, const std::type_identity_t<InferenceInput<B>>& input, const NodeName& name) {
  return predict(session, input, {name})[0];
}

}  // namespace tenter
