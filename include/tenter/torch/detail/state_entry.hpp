// A libtorch tensor as an entry of a `StateDict`. It is read only when it is written to a file, in the type that it
// has.
#pragma once

#include <torch/csrc/autograd/variable.h>
#include <vector>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/torch/value_traits.hpp"

namespace tenter::detail {

/// A tensor in `state()`, in a container or in a variable of the program's.
template <>
struct ForeignCodec<torch::Tensor> {
  static Tensor encode(const torch::Tensor& tensor);
  /// One of another shape keeps its identity, so that an optimizer which holds it stays bound to it.
  static void decode(const Tensor& saved, torch::Tensor& tensor);
};

#ifdef TENTER_TORCH_BODIES

/// The types that a host `Tensor` widens, and a file need not.
inline constexpr std::pair<torch::Dtype, std::string_view> narrow_dtypes[] = {
    {torch::kBFloat16, "BF16"}, {torch::kFloat16, "F16"}, {torch::kInt8, "I8"}, {torch::kInt16, "I16"},
    {torch::kInt32, "I32"},     {at::kUInt16, "U16"},     {at::kUInt32, "U32"}};

inline const StoredType& stored_type_for(const torch::Tensor& tensor) {
  const DType on_host = host_dtype(tensor);
  for (const auto& [dtype, name] : narrow_dtypes) {
    if (dtype == tensor.scalar_type()) return *find_stored_type(name);
  }
  return stored_type_of(on_host);
}

inline torch::Dtype torch_dtype(const StoredType& type) {
  for (const auto& [dtype, name] : narrow_dtypes) {
    if (name == type.name) return dtype;
  }
  return torch_dtype(type.dtype.value_or(DType::float32));
}

/// Views `stored`, which holds the elements in `type`.
inline torch::Tensor torch_view(const Tensor& stored, const StoredType& type, const Shape& shape) {
  return torch_view(stored, torch_dtype(type), shape);
}

/// Views a piece of a stored form, as a row.
inline torch::Tensor torch_view(std::span<const std::byte> piece, const StoredType& type) {
  const auto count = static_cast<std::int64_t>(piece.size() / (type.bits / 8));
  return torch::from_blob(const_cast<std::byte*>(piece.data()), {count}, torch_dtype(type));
}

class TorchElements final : public ValueElements<torch::Tensor> {
 public:
  explicit TorchElements(const torch::Tensor& tensor)
      : ValueElements(std::make_shared<const torch::Tensor>(tensor), stored_type_for(tensor)) {}

  Tensor stored() const override {
    if (!type().is_narrow()) return host_view(value());
    if (is_plain(value())) {
      const auto bytes = static_cast<std::int64_t>(value().nbytes());
      return Tensor::borrow({bytes}, static_cast<const std::uint8_t*>(value().const_data_ptr()));
    }
    Tensor copy = room_for_stored_form(type(), shape());
    torch_view(copy, type(), shape()).copy_(value().detach());
    return copy;
  }

  /// A large tensor on a device passes through one piece of the host's memory.
  void read_pieces(const TakePiece& take) const override {
    const auto width = static_cast<std::int64_t>(type().bits / 8);
    const std::int64_t most = static_cast<std::int64_t>(piece_size) / width;
    if (value().is_cpu() || value().numel() <= most || !value().is_contiguous())
      return ValueElements::read_pieces(take);
    const torch::Tensor row = value().detach().view({-1});
    Tensor buffer = room_for_stored_form(type(), {most});
    for (std::int64_t first = 0; first < row.numel(); first += most) {
      const std::int64_t count = std::min(most, row.numel() - first);
      const std::span<const std::byte> piece = buffer.mutable_bytes().first(static_cast<std::size_t>(count * width));
      torch_view(piece, type()).copy_(row.narrow(0, first, count));
      take(piece);
    }
  }

  Tensor device_copy() const override { return lazy_tensor(std::make_unique<TorchElements>(detached(value()))); }
  Tensor as_loaded(const Tensor& other) const override;

  MemoryRange range() const override {
    const torch::Tensor& tensor = value();
    if (tensor.numel() == 0 || tensor.is_meta() || !tensor.has_storage()) return {};
    std::int64_t last = 0;
    for (std::int64_t axis = 0; axis < tensor.dim(); ++axis) last += (tensor.size(axis) - 1) * tensor.stride(axis);
    const auto begin = reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr());
    return {begin, begin + static_cast<std::uintptr_t>((last + 1) * tensor.element_size()), tensor.is_contiguous()};
  }
};

/// It borrows the tensor, and so follows its changes.
inline Tensor state_entry(const torch::Tensor& tensor) { return lazy_tensor(std::make_unique<TorchElements>(tensor)); }

/// An axis that `expand` has made has one element in memory.
inline void copy_in_place(torch::Tensor target, torch::Tensor source) {
  for (std::int64_t axis = 0; axis < target.dim(); ++axis) {
    if (target.stride(axis) != 0 || target.size(axis) <= 1) continue;
    target = target.narrow(axis, 0, 1);
    source = source.narrow(axis, 0, 1);
  }
  target.copy_(source);
}

/// In place: `target` keeps its dtype, strides and device, and the optimizers that hold it.
inline void restore(const Tensor& saved, const torch::Tensor& target) {
  const torch::NoGradGuard no_grad;
  if (const torch::Tensor* source = TorchElements::value_in(saved)) {
    if (!source->is_same(target)) copy_in_place(target, *source);
    return;
  }
  if (is_in_file(saved) && stored_size(saved) > piece_size && target.is_contiguous() &&
      saved.shape() == host_shape(target)) {
    const torch::Tensor row = target.detach().view({-1});
    std::int64_t first = 0;
    for_each_piece(saved, [&](std::span<const std::byte> piece) {
      const torch::Tensor elements = torch_view(piece, stored_type_of(saved));
      row.narrow(0, first, elements.numel()).copy_(elements);
      first += elements.numel();
    });
    return;
  }
  const Tensor stored = stored_form(saved);
  copy_in_place(target, torch_view(stored, stored_type_of(saved), saved.shape()));
}

/// A tensor like `model`, with the saved shape and elements.
inline torch::Tensor restored_like(const Tensor& saved, const torch::Tensor& model) {
  const std::vector<std::int64_t> sizes(saved.shape().begin(), saved.shape().end());
  torch::Tensor result = saved.shape() == host_shape(model) ? torch::empty_like(model)
                                                            : torch::empty(sizes, model.options().requires_grad(false));
  restore(saved, result);
  return result;
}

inline Tensor TorchElements::as_loaded(const Tensor& other) const {
  return type().is_narrow() ? state_entry(restored_like(other, value())) : other;
}

/// The kind of weak pointer differs between releases of libtorch.
template <class Weak>
void forget_accumulator(void (*set)(const torch::Tensor&, Weak), const torch::Tensor& tensor) {
  set(tensor, Weak(decltype(std::declval<Weak>().lock())()));
}

TENTER_TORCH_BODY Tensor ForeignCodec<torch::Tensor>::encode(const torch::Tensor& tensor) {
  return tensor.defined() ? state_entry(tensor) : absent_field();
}

TENTER_TORCH_BODY void ForeignCodec<torch::Tensor>::decode(const Tensor& saved, torch::Tensor& tensor) {
  if (is_absent(saved)) {
    tensor = torch::Tensor();
  } else if (!tensor.defined()) {
    const torch::Tensor* source = TorchElements::value_in(saved);
    tensor =
        source ? source->detach().clone() : restored_like(saved, torch::empty({0}, torch_dtype(stored_type_of(saved))));
  } else if (saved.shape() == host_shape(tensor)) {
    require_layout(saved, host_dtype(tensor), saved.shape());
    restore(saved, tensor);
  } else if (tensor.is_leaf()) {
    require_layout(saved, host_dtype(tensor), saved.shape());
    tensor.set_data(restored_like(saved, tensor));
    tensor.mutable_grad() = torch::Tensor();
    // A graph that the program still holds keeps the tensor's accumulator alive, and that knows the old shape.
    if (tensor.requires_grad()) forget_accumulator(&torch::autograd::impl::set_grad_accumulator, tensor);
  } else {
    tensor = restored_like(saved, tensor);
  }
}

#endif

}  // namespace tenter::detail
