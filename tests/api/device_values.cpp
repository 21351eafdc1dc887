// Values that stay on their device, and a best file of one part of a model. This file must keep compiling unedited.
#include <memory>
#include <tenter/tenter.hpp>

namespace api_device_values {
struct Handle {
  std::shared_ptr<float> number = std::make_shared<float>();
};
}  // namespace api_device_values

template <>
struct tenter::ValueTraits<api_device_values::Handle> {
  using Handle = api_device_values::Handle;
  static Tensor to_host(const Handle& value) { return *value.number; }
  static Handle from_host(const Tensor& tensor) { return {std::make_shared<float>(tensor.values<float>()[0])}; }
  static bool is_on_device(const Handle&) { return false; }
  static std::pair<DType, Shape> layout(const Handle&) { return {DType::float32, {}}; }
  static Handle max_abs(const Handle& a, const Handle& b);
  static Handle lerp(const Handle& from, const Handle& to, double share);
};

namespace api_device_values {
using namespace tenter;

static_assert(has_optional_member<Loop<Handle>>("is_on_device") && has_optional_member<Loop<Handle>>("max_abs"));
static_assert(requires(Loop<Handle> & loop, Handle& value) { track(loop, "value", value, StateScope::all); });

void saving(HookHost<Loop<>>& host) {
  host.backend().track("bytes", Tracker{.save = [](StateDict&) {}, .load = [](const StateDict&) {}, .opaque = true});
  host.add<MinSaver>(BestSaverOptions{.logdir = "runs",
                                      .metric = "a",
                                      .filename = "best",
                                      .every = {.steps = 1},
                                      .keep = 2,
                                      .background = true,
                                      .prefix = "ema."});
}

}  // namespace api_device_values
