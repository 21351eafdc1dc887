// Packs the fields of a container's many items into a few tensors. Checkpoints depend on it never changing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/state_dict.hpp"

namespace tenter::detail {

/// A column holds one field of every item, in the order of their visits. It is stored as "FIELD/shapes", which has each
/// value's dtype, rank and sizes, and as "FIELD/DTYPE", which has the elements of that dtype end to end.
class Columns {
 public:
  /// For saving.
  Columns() = default;
  /// For restoring from the entries of `source` whose keys start with `prefix`.
  Columns(const StateDict& source, std::string prefix) : source_(&source), prefix_(std::move(prefix)) {}

  void append(std::string_view path, std::string_view name, const Tensor& value);
  /// The tensors, by their names under the prefix.
  StateDict finish() const;

  /// The field's next value, which borrows. Empty if the field was never saved.
  std::optional<Tensor> next(std::string_view path, std::string_view name);

 private:
  static constexpr std::size_t dtype_count = 5;

  struct Column {
    std::vector<std::int64_t> shapes{};
    std::array<std::vector<std::byte>, dtype_count> elements{};
    /// While restoring: what is left of each.
    std::optional<std::span<const std::int64_t>> unread_shapes{};
    std::array<std::span<const std::byte>, dtype_count> unread_elements{};
  };

  Column& column(std::string_view path, std::string_view name);

  const StateDict* source_ = nullptr;
  std::string prefix_;
  std::map<std::string, Column, std::less<>> columns_;
  /// Keeps its memory from field to field.
  std::string field_;
};

#ifdef TENTER_CORE_BODIES

inline Tensor borrow_bytes(DType dtype, const Shape& shape, const std::byte* bytes) {
  if (shape.count() == 0) return {dtype, shape};
  return dispatch(dtype, [&]<class T>(T) { return Tensor::borrow(shape, reinterpret_cast<const T*>(bytes)); });
}

TENTER_BODY Columns::Column& Columns::column(std::string_view path, std::string_view name) {
  field_.assign(path).append(name);
  if (const auto found = columns_.find(field_); found != columns_.end()) return found->second;
  Column& added = columns_[field_];
  if (!source_) return added;
  const auto shapes = source_->find(prefix_ + field_ + "/shapes");
  if (shapes != source_->end()) added.unread_shapes = shapes->second.values<std::int64_t>();
  for (std::size_t dtype = 0; dtype < dtype_count; ++dtype) {
    const auto elements = source_->find(fmt::format("{}{}/{}", prefix_, field_, to_string(static_cast<DType>(dtype))));
    if (elements != source_->end()) added.unread_elements[dtype] = elements->second.bytes();
  }
  return added;
}

TENTER_BODY void Columns::append(std::string_view path, std::string_view name, const Tensor& value) {
  Column& own = column(path, name);
  own.shapes.push_back(static_cast<std::int64_t>(value.dtype()));
  own.shapes.push_back(static_cast<std::int64_t>(value.shape().rank()));
  own.shapes.insert(own.shapes.end(), value.shape().begin(), value.shape().end());
  std::vector<std::byte>& elements = own.elements[static_cast<std::size_t>(value.dtype())];
  const std::span<const std::byte> bytes = value.bytes();
  elements.insert(elements.end(), bytes.begin(), bytes.end());
}

TENTER_COLD_BODY StateDict Columns::finish() const {
  StateDict tensors;
  for (const auto& [field, own] : columns_) {
    tensors[field + "/shapes"] = Tensor::borrow({std::ssize(own.shapes)}, own.shapes.data()).owned();
    for (std::size_t index = 0; index < dtype_count; ++index) {
      const auto dtype = static_cast<DType>(index);
      const auto count = static_cast<std::int64_t>(own.elements[index].size() / element_size(dtype));
      if (count == 0) continue;
      tensors[fmt::format("{}/{}", field, to_string(dtype))] =
          borrow_bytes(dtype, {count}, own.elements[index].data()).owned();
    }
  }
  return tensors;
}

TENTER_BODY std::optional<Tensor> Columns::next(std::string_view path, std::string_view name) {
  Column& own = column(path, name);
  if (!own.unread_shapes) return std::nullopt;
  const auto refuse = [&] {
    return ValueError("fewer values were saved for '{}{}' than are visited now", prefix_, field_);
  };
  const auto take_number = [&] {
    if (own.unread_shapes->empty() || own.unread_shapes->front() < 0) throw refuse();
    const std::int64_t number = own.unread_shapes->front();
    own.unread_shapes = own.unread_shapes->subspan(1);
    return number;
  };
  const auto dtype = static_cast<std::size_t>(take_number());
  if (dtype >= dtype_count) throw refuse();
  Shape shape;
  for (std::int64_t rank = take_number(); rank > 0; --rank) shape.push_back(take_number());
  std::span<const std::byte>& unread = own.unread_elements[dtype];
  const std::size_t width = element_size(static_cast<DType>(dtype));
  const auto count = static_cast<std::size_t>(shape.count());
  if (count > unread.size() / width) throw refuse();
  Tensor value = borrow_bytes(static_cast<DType>(dtype), shape, unread.data());
  unread = unread.subspan(count * width);
  return value;
}

#endif

}  // namespace tenter::detail
