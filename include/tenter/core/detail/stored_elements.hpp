// Lazy elements as writers and checks see them: in the type that they are stored in, and on their device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/detail/stored_type.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// The addresses that a model's tensor takes up, on whatever device. It shows which weights are tied.
struct MemoryRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  /// The elements fill it, in row-major order.
  bool is_contiguous = false;

  bool operator==(const MemoryRange&) const = default;
  bool covers(const MemoryRange& part) const {
    return is_contiguous && part.begin < part.end && begin <= part.begin && part.end <= end;
  }
};

/// The base of all lazy elements.
class StoredElements : public LazyElements {
 public:
  StoredElements(const StoredType& type, const Shape& shape) : type_(type), shape_(shape) {}
  ~StoredElements() override { delete kept_.load(); }

  const StoredType& type() const { return type_; }
  const Shape& shape() const { return shape_; }
  /// A host tensor, of any dtype and shape, whose bytes are the elements in `type()`. It may borrow.
  virtual Tensor stored() const = 0;
  virtual MemoryRange range() const { return {}; }

  /// If so, reading means waiting, and the three functions below compute on the device instead, as `ValueTraits` says.
  virtual bool is_on_device() const { return false; }
  /// `other` may have no value.
  virtual Tensor max_abs(const Tensor& /*other*/) const { return {}; }
  virtual Tensor lerp_from(const Tensor& /*from*/, double /*share*/) const { return {}; }
  virtual Tensor device_copy() const { return {}; }
  /// What these elements would be once `other`, of the same dtype and shape, has been loaded into them.
  virtual Tensor as_loaded(const Tensor& other) const { return other; }

  Tensor widened() const final;
  const std::byte* data() const final;
  Tensor owned() const final;
  bool all_finite() const final;

 private:
  const StoredType& type_;
  Shape shape_;
  mutable std::atomic<Tensor*> kept_ = nullptr;
};

inline Tensor lazy_tensor(std::unique_ptr<StoredElements> elements) {
  const StoredElements& own = *elements;
  return {own.type().dtype.value_or(DType::float32), own.shape(), elements.release()};
}

/// Null for an ordinary tensor.
inline const StoredElements* stored_elements(const Tensor& tensor) {
  return static_cast<const StoredElements*>(lazy_elements(tensor));
}

/// Null unless they are real numbers on a device.
inline const StoredElements* device_elements(const Tensor& tensor) {
  const StoredElements* elements = stored_elements(tensor);
  return elements && is_floating(tensor.dtype()) && elements->is_on_device() ? elements : nullptr;
}

/// These three take a tensor apart into what a file or a message holds, and put it together again.
inline const StoredType& stored_type_of(const Tensor& tensor) {
  return stored_elements(tensor) ? stored_elements(tensor)->type() : stored_type_of(tensor.dtype());
}
inline Tensor stored_form(const Tensor& tensor) {
  return stored_elements(tensor) ? stored_elements(tensor)->stored() : tensor;
}
Tensor from_stored_form(const StoredType& type, const Shape& shape, Tensor stored);

/// Unspecified contents, of the dtype and shape that `from_stored_form` takes.
Tensor room_for_stored_form(const StoredType& type, const Shape& shape);

#ifdef TENTER_CORE_BODIES

class NarrowElements final : public StoredElements {
 public:
  NarrowElements(const StoredType& type, const Shape& shape, Tensor bytes)
      : StoredElements(type, shape), bytes_(std::move(bytes)) {}
  Tensor stored() const override { return bytes_; }

 private:
  Tensor bytes_;
};

TENTER_BODY Tensor from_stored_form(const StoredType& type, const Shape& shape, Tensor stored) {
  return type.is_narrow() ? lazy_tensor(std::make_unique<NarrowElements>(type, shape, std::move(stored))) : stored;
}

TENTER_BODY Tensor room_for_stored_form(const StoredType& type, const Shape& shape) {
  Tensor room;
  if (type.is_narrow()) {
    room.reset(DType::uint8, {shape.count() * static_cast<std::int64_t>(type.bits / 8)});
  } else {
    room.reset(type.dtype.value_or(DType::uint8), shape);
  }
  return room;
}

TENTER_BODY Tensor StoredElements::widened() const {
  Tensor narrow = stored();
  if (!type_.is_narrow()) return narrow;
  Tensor wide;
  wide.reset(type_.dtype.value_or(DType::float32), shape_);
  type_.widen(narrow.bytes().data(), wide.mutable_bytes().data(), static_cast<std::size_t>(wide.size()));
  return wide;
}

TENTER_BODY const std::byte* StoredElements::data() const {
  if (!kept_.load()) {
    // Of two threads that get here, one keeps its copy.
    Tensor* none = nullptr;
    if (auto* made = new Tensor(widened()); !kept_.compare_exchange_strong(none, made)) delete made;
  }
  return kept_.load()->bytes().data();
}

TENTER_BODY Tensor StoredElements::owned() const { return from_stored_form(type_, shape_, stored().owned()); }

TENTER_BODY bool StoredElements::all_finite() const {
  if (!is_floating(type_.dtype.value_or(DType::uint8))) return true;
  if (is_on_device()) return tenter::all_finite(stored_elements(max_abs({}))->widened());
  const Tensor elements = stored();
  if (!type_.is_narrow()) return tenter::all_finite(elements);
  return has_no_exponent_of_ones(elements.bytes(), std::uint16_t(type_.name == "F16" ? 0x7C00 : 0x7F80));
}

#endif

}  // namespace tenter::detail
