// Lazy elements as writers and checks see them: in the type that they are stored in, and on their device.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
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

/// The most that passes between a device or a file and the host at a time.
inline constexpr std::size_t piece_size = std::size_t{4} << 20U;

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
  /// The bytes of `stored()`, `piece_size` at a time.
  virtual void read_pieces(const TakePiece& take) const;

  /// If so they never change, and can be kept without a copy, at the price of an open file.
  virtual bool is_in_file() const { return false; }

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
  void read_widened(const TakePiece& take) const final;
  Tensor owned() const final;
  bool all_finite() const final;

 private:
  const StoredType& type_;
  Shape shape_;
  mutable std::atomic<Tensor*> kept_ = nullptr;
};

/// Elements that are read through a buffer of `piece_size`, unless all are asked for at once.
class ElementsInPieces : public StoredElements {
 public:
  using StoredElements::StoredElements;
  Tensor stored() const final;
  void read_pieces(const TakePiece& take) const final;

 private:
  virtual void read(std::size_t offset, std::span<std::byte> piece) const = 0;
};

inline Tensor lazy_tensor(std::unique_ptr<StoredElements> elements) {
  const StoredElements& own = *elements;
  return {own.type().dtype.value_or(DType::float32), own.shape(), elements.release()};
}

/// Null for an ordinary tensor.
inline const StoredElements* stored_elements(const Tensor& tensor) {
  return static_cast<const StoredElements*>(lazy_elements(tensor));
}

inline bool is_in_file(const Tensor& tensor) {
  return stored_elements(tensor) && stored_elements(tensor)->is_in_file();
}

/// Null unless they are real numbers on a device.
inline const StoredElements* device_elements(const Tensor& tensor) {
  const StoredElements* elements = stored_elements(tensor);
  return elements && is_floating(tensor.dtype()) && elements->is_on_device() ? elements : nullptr;
}

/// Fills a piece with the elements from the one numbered `first` on.
using ConvertElements = std::function<void(std::size_t first, std::span<std::byte> piece)>;
/// Borrows memory that has another layout or type than a tensor's. Only a small one is converted at once.
Tensor converted_view(DType dtype, const Shape& shape, ConvertElements convert);
/// What has fewer bytes than this is quicker to copy than to view.
inline constexpr std::size_t smallest_view = std::size_t{256} << 10U;

/// These three take a tensor apart into what a file or a message holds, and put it together again.
inline const StoredType& stored_type_of(const Tensor& tensor) {
  return stored_elements(tensor) ? stored_elements(tensor)->type() : stored_type_of(tensor.dtype());
}
inline Tensor stored_form(const Tensor& tensor) {
  return stored_elements(tensor) ? stored_elements(tensor)->stored() : tensor;
}
Tensor from_stored_form(const StoredType& type, const Shape& shape, Tensor stored);
inline std::size_t stored_size(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.size()) * (stored_type_of(tensor).bits / 8);
}
/// The bytes of its stored form, `piece_size` at a time.
void for_each_piece(const Tensor& tensor, const TakePiece& take);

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

class ConvertedElements final : public ElementsInPieces {
 public:
  ConvertedElements(DType dtype, const Shape& shape, ConvertElements convert)
      : ElementsInPieces(stored_type_of(dtype), shape), convert_(std::move(convert)) {}
  bool borrows() const override { return true; }

 private:
  void read(std::size_t offset, std::span<std::byte> piece) const override {
    convert_(offset / (type().bits / 8), piece);
  }

  ConvertElements convert_;
};

TENTER_BODY Tensor converted_view(DType dtype, const Shape& shape, ConvertElements convert) {
  if (static_cast<std::size_t>(shape.count()) * element_size(dtype) >= smallest_view)
    return lazy_tensor(std::make_unique<ConvertedElements>(dtype, shape, std::move(convert)));
  Tensor copy(dtype, shape);
  if (copy.size() > 0) convert(0, copy.mutable_bytes());
  return copy;
}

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

TENTER_BODY void for_each_piece(const Tensor& tensor, const TakePiece& take) {
  if (const StoredElements* elements = stored_elements(tensor)) return elements->read_pieces(take);
  const std::span<const std::byte> bytes = tensor.bytes();
  for (std::size_t done = 0; done < bytes.size(); done += piece_size)
    take(bytes.subspan(done, std::min(piece_size, bytes.size() - done)));
}

TENTER_BODY void StoredElements::read_pieces(const TakePiece& take) const { for_each_piece(stored(), take); }

TENTER_BODY Tensor ElementsInPieces::stored() const {
  Tensor whole = room_for_stored_form(type(), shape());
  const std::span<std::byte> bytes = whole.mutable_bytes();
  for (std::size_t done = 0; done < bytes.size(); done += piece_size)
    read(done, bytes.subspan(done, std::min(piece_size, bytes.size() - done)));
  return whole;
}

TENTER_BODY void ElementsInPieces::read_pieces(const TakePiece& take) const {
  const std::size_t size = static_cast<std::size_t>(shape().count()) * (type().bits / 8);
  Tensor buffer(DType::int64, {static_cast<std::int64_t>(std::min(size, piece_size) / sizeof(std::int64_t) + 1)});
  for (std::size_t done = 0; done < size; done += piece_size) {
    const std::span<std::byte> piece = buffer.mutable_bytes().first(std::min(piece_size, size - done));
    read(done, piece);
    take(piece);
  }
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

TENTER_BODY void StoredElements::read_widened(const TakePiece& take) const {
  if (!type_.is_narrow()) return read_pieces(take);
  const std::size_t width = type_.bits / 8;
  Tensor wide;
  read_pieces([&](std::span<const std::byte> piece) {
    while (!piece.empty()) {
      const std::size_t count = std::min(piece.size() / width, piece_size / sizeof(std::int64_t));
      wide.reset(type_.dtype.value_or(DType::float32), {static_cast<std::int64_t>(count)});
      type_.widen(piece.data(), wide.mutable_bytes().data(), count);
      take(wide.bytes());
      piece = piece.subspan(count * width);
    }
  });
}

TENTER_BODY Tensor StoredElements::owned() const { return from_stored_form(type_, shape_, stored().owned()); }

TENTER_BODY bool StoredElements::all_finite() const {
  if (!is_floating(type_.dtype.value_or(DType::uint8))) return true;
  if (is_on_device()) return tenter::all_finite(stored_elements(max_abs({}))->widened());
  bool is_finite = true;
  read_pieces([&](std::span<const std::byte> piece) {
    if (type_.bits == 64) is_finite = is_finite && has_no_exponent_of_ones(piece, std::uint64_t{0x7FF} << 52U);
    if (type_.bits == 32) is_finite = is_finite && has_no_exponent_of_ones(piece, std::uint32_t{0xFF} << 23U);
    if (type_.bits == 16)
      is_finite = is_finite && has_no_exponent_of_ones(piece, std::uint16_t(type_.name == "F16" ? 0x7C00 : 0x7F80));
  });
  return is_finite;
}

#endif

}  // namespace tenter::detail
