// `HParam`: one of the choices that tell a run from the others of a sweep.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tenter/core/detail/format.hpp"
#include "tenter/io/text_formats.hpp"

namespace tenter {
namespace detail {
class EventEncoder;
}

/// A name with a number, a bool or a string, as in `{"rate", 0.01}`.
class HParam {
 public:
  HParam(std::string name, std::string_view text) : name_(std::move(name)), text_(text) {}

  /// A number that a double cannot hold, or that is not finite, counts as text, since the viewer would lose it.
  template <class Number>
  requires std::is_arithmetic_v<Number> HParam(std::string name, Number value)
      : name_(std::move(name)), text_(fmt::format("{}", value)), number_(static_cast<double>(value)) {
    const bool fits =
        std::is_integral_v<Number> ? number_ > -0x1p53 && number_ < 0x1p53 : detail::non_finite_name(number_).empty();
    if (fits) kind_ = std::is_same_v<Number, bool> ? Kind::boolean : Kind::number;
  }

  const std::string& name() const { return name_; }
  /// The value, whatever its type.
  const std::string& text() const { return text_; }
  /// False for a number or a bool.
  bool is_text() const { return kind_ == Kind::text; }

 private:
  friend class detail::EventEncoder;
  enum class Kind { text, number, boolean };

  std::string name_;
  std::string text_;
  double number_ = 0;
  Kind kind_ = Kind::text;
};

}  // namespace tenter
