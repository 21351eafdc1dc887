// Puts a value that lives on a device into a `StateDict` without reading it.
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>

#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/loop/detail/object_tracker.hpp"
#include "tenter/loop/value_traits.hpp"

namespace tenter::detail {

template <class V>
class ValueElements : public StoredElements {
  using Traits = ValueTraits<V>;

 public:
  ValueElements(std::shared_ptr<const V> value, const StoredType& type)
      : StoredElements(type, Traits::layout(*value).second), value_(std::move(value)) {}

  static Tensor wrap(std::shared_ptr<const V> value) {
    const StoredType& type = stored_type_of(Traits::layout(*value).first);
    return lazy_tensor(std::make_unique<ValueElements>(std::move(value), type));
  }
  /// The value that `tensor` stands for, or null.
  static const V* value_in(const Tensor& tensor) {
    const auto* elements = dynamic_cast<const ValueElements*>(stored_elements(tensor));
    return elements ? elements->value_.get() : nullptr;
  }

  const V& value() const { return *value_; }
  Tensor stored() const override { return Traits::to_host(*value_); }
  bool is_on_device() const override { return Traits::is_on_device(*value_); }

  Tensor max_abs(const Tensor& other) const override {
    if (!other.has_value()) return result(Traits::max_abs(*value_, *value_));
    return with_value(other, [&](const V& value) { return Traits::max_abs(*value_, value); });
  }
  Tensor lerp_from(const Tensor& from, double share) const override {
    return with_value(from, [&](const V& value) { return Traits::lerp(value, *value_, share); });
  }
  Tensor device_copy() const override { return result(detached(*value_)); }

 private:
  static Tensor result(V value) { return wrap(std::make_shared<const V>(std::move(value))); }

  template <class Function>
  static Tensor with_value(const Tensor& tensor, Function function) {
    const V* value = value_in(tensor);
    return result(value ? function(*value) : function(Traits::from_host(tensor)));
  }

  std::shared_ptr<const V> value_;
};

template <DeviceValue V>
Tracker device_value_tracker(const std::string& name, V& value, StateScope scope) {
  using Traits = ValueTraits<V>;
  const auto check = [&value](const Tensor& saved) {
    const auto [dtype, shape] = Traits::layout(value);
    check_fits(saved, dtype, saved.shape().rank() == shape.rank() ? saved.shape() : shape);
  };
  const auto load = [&value](const Tensor& saved) {
    const V* other = ValueElements<V>::value_in(saved);
    if (!other) {
      value = Traits::from_host(saved);
    } else if (other != &value) {
      value = detached(*other);
    }
  };
  // A pointer that owns nothing: the entry borrows the value.
  const auto save = [&value] { return ValueElements<V>::wrap({std::shared_ptr<void>(), &value}); };
  return entry_tracker(name, scope, save, check, load);
}

}  // namespace tenter::detail
