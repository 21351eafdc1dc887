// `DeviceSpan`: memory that the host cannot touch, such as a GPU's. <tenter/cuda.hpp> makes one for CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "tenter/loop/detail/object_tracker.hpp"
#include "tenter/loop/loop.hpp"

namespace tenter {

/// Copies `bytes` bytes, at most 4 MiB at a time. It must first wait for the work on the device that uses that memory.
using DeviceCopy = std::function<void(void* to, const void* from, std::size_t bytes)>;

/// The memory must stay where it is. Numbers are stored in their own type, and anything else as its bytes.
template <class T>
struct DeviceSpan {
  T* data = nullptr;
  std::size_t count = 0;
  DeviceCopy to_host{};
  DeviceCopy to_device{};
  /// For a number whose type the host lacks: its name in a safetensors file, "F16" or "BF16".
  std::string_view stored_as{};
};

namespace detail {

/// Empty for what is no number.
template <class T>
constexpr std::string_view stored_name_of() {
  if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? "F32" : sizeof(T) == 8 ? "F64" : "";
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? "I8" : sizeof(T) == 2 ? "I16" : sizeof(T) == 4 ? "I32" : "I64";
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 ? "U8" : sizeof(T) == 2 ? "U16" : sizeof(T) == 4 ? "U32" : "";
  } else {
    return "";
  }
}

/// `span.count` counts the elements of `span.stored_as`.
Tracker device_span_tracker(const std::string& name, const DeviceSpan<std::byte>& span);

}  // namespace detail

/// Saves and restores go through a buffer of 4 MiB on the host. A background save, a best saver and an average keep a
/// whole copy there.
template <class V, class T>
void track(Loop<V>& loop, const std::string& name, const DeviceSpan<T>& span,
           std::optional<StateScope> scope = std::nullopt) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "a device span holds plain data that can be written");
  const std::string_view type = span.stored_as.empty() ? detail::stored_name_of<T>() : span.stored_as;
  if (type.empty() && scope == StateScope::weights) detail::refuse_bytes_as_weights(name);
  if (!span.stored_as.empty() && ((type != "F16" && type != "BF16") || sizeof(T) != 2)) {
    throw ValueError("'{}' cannot be stored as '{}'; give \"F16\" or \"BF16\", for a type of two bytes", name, type);
  }
  Tracker tracker = detail::device_span_tracker(
      name, {reinterpret_cast<std::byte*>(span.data), span.count * (type.empty() ? sizeof(T) : 1), span.to_host,
             span.to_device, type.empty() ? "U8" : type});
  detail::set_scope(tracker, scope);
  loop.track(name, std::move(tracker));
}

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

class DeviceSpanElements final : public ElementsInPieces {
 public:
  explicit DeviceSpanElements(const DeviceSpan<std::byte>& span)
      : ElementsInPieces(*find_stored_type(span.stored_as), {static_cast<std::int64_t>(span.count)}), span_(span) {}

  const std::byte* address() const { return span_.data; }

  /// An average is float32, and is rounded to the nearest, or at a tie to the even, to be scored.
  Tensor as_loaded(const Tensor& other) const override {
    if (type().name != "BF16" || stored_type_of(other).name != "F32") return other;
    Tensor bytes = room_for_stored_form(type(), shape());
    auto* next = reinterpret_cast<std::uint16_t*>(bytes.mutable_bytes().data());
    for (const float value : other.values<float>()) {
      const auto bits = std::bit_cast<std::uint32_t>(value);
      *next++ = is_nan(value) ? 0x7FC0 : static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
    }
    return from_stored_form(type(), shape(), std::move(bytes));
  }

 private:
  void read(std::size_t offset, std::span<std::byte> piece) const override {
    span_.to_host(piece.data(), span_.data + offset, piece.size());
  }

  DeviceSpan<std::byte> span_;
};

TENTER_COLD_BODY Tracker device_span_tracker(const std::string& name, const DeviceSpan<std::byte>& span) {
  if (!span.to_host || !span.to_device)
    throw ValueError("tracking '{}' needs both of a device span's copy functions", name);
  if (!span.data && span.count > 0)
    throw ValueError("cannot track '{}': its pointer is null, so allocate it first", name);
  const auto save = [span] { return lazy_tensor(std::make_unique<DeviceSpanElements>(span)); };
  const auto check = [span, save](const Tensor& saved) {
    const Tensor own = save();
    const Tensor fitted = saved.shape() == own.shape() ? stored_elements(own)->as_loaded(saved) : saved;
    if (stored_type_of(fitted).name == span.stored_as && saved.shape() == own.shape()) return;
    throw ValueError("it is {} [{}], but was saved as {} {}", span.stored_as, span.count, stored_type_of(saved).name,
                     to_string(saved.shape()));
  };
  const auto load = [span, save](const Tensor& saved) {
    const auto* source = dynamic_cast<const DeviceSpanElements*>(stored_elements(saved));
    if (source && source->address() == span.data) return;
    std::byte* next = span.data;
    for_each_piece(stored_elements(save())->as_loaded(saved), [&](std::span<const std::byte> piece) {
      span.to_device(next, piece.data(), piece.size());
      next += piece.size();
    });
  };
  return entry_tracker(name, StateScope::all, save, check, load);
}

}  // namespace tenter::detail

#endif
