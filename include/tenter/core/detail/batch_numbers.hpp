// The numbers in an element of the user's own range, by which a rehearsal knows a batch again.
#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// A tensor of libtorch, recognised without including that.
template <class T>
concept TorchTensor = requires(const T& tensor) {
  tensor.defined() && tensor.is_sparse();
  tensor.cpu().contiguous().data_ptr();
  tensor.nbytes();
};

/// Appends the numbers of a number, a tensor, an Eigen matrix, a pair, libtorch's example, or an array of these. A
/// tensor gives its digest. Of any other type nothing can be seen, and it appends nothing.
template <int depth = 3, class Batch>
void append_numbers([[maybe_unused]] std::vector<double>& numbers, [[maybe_unused]] const Batch& batch) {
  [[maybe_unused]] constexpr unsigned bits_that_a_double_drops = 11;
  if constexpr (std::is_arithmetic_v<Batch>) {
    numbers.push_back(static_cast<double>(batch));
  } else if constexpr (std::same_as<Batch, Tensor>) {
    if (batch.has_value()) numbers.push_back(static_cast<double>(digest(batch) >> bits_that_a_double_drops));
  } else if constexpr (TorchTensor<Batch>) {
    if (!batch.defined() || batch.is_sparse()) return;
    const auto plain = batch.cpu().contiguous();
    const std::string_view bytes(static_cast<const char*>(plain.data_ptr()), plain.nbytes());
    numbers.push_back(static_cast<double>(digest_of_bytes(bytes) >> bits_that_a_double_drops));
  } else if constexpr (depth == 0) {
    return;
  } else if constexpr (EigenDense<Batch>) {
    const auto& matrix = batch.eval();
    for (decltype(matrix.size()) i = 0; i < matrix.size(); ++i) append_numbers<0>(numbers, matrix.data()[i]);
  } else if constexpr (requires { sizeof(batch.first) + sizeof(batch.second); }) {
    append_numbers<depth - 1>(numbers, batch.first);
    append_numbers<depth - 1>(numbers, batch.second);
  } else if constexpr (requires { sizeof(batch.data); }) {
    append_numbers<depth - 1>(numbers, batch.data);
    if constexpr (requires { sizeof(batch.target); }) append_numbers<depth - 1>(numbers, batch.target);
  } else if constexpr (requires { requires std::same_as<decltype(batch.data()), decltype(&*batch.begin())>; }) {
    for (const auto& part : batch) append_numbers<depth - 1>(numbers, part);
  }
}

/// Where a rehearsal that is under way on this thread wants the numbers of each batch. Null otherwise.
inline thread_local std::vector<double>* rehearsed_batch = nullptr;

/// Returns what `get` does.
template <class Get>
decltype(auto) show_to_rehearsal(Get get) {
  using Element = decltype(get());
  if constexpr (std::is_reference_v<Element> || std::is_move_constructible_v<Element>) {
    Element element = get();
    if (rehearsed_batch != nullptr) [[unlikely]] {
      rehearsed_batch->clear();
      append_numbers(*rehearsed_batch, element);
    }
    if constexpr (std::is_reference_v<Element>) {
      return static_cast<Element>(element);
    } else {
      return element;
    }
  } else {
    return get();
  }
}

}  // namespace tenter::detail
