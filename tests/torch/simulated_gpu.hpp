// A libtorch device that needs no hardware. It computes with the CPU's kernels, and is as strict as a GPU: its tensors
// do not mix with the host's, and it has a generator of its own. It counts how often the host reads from it.
#pragma once

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>
#include <torch/torch.h>

#include <cstdint>
#include <optional>

namespace simulated_gpu {

inline const torch::Device device(c10::DeviceType::PrivateUse1, 0);

struct Reads {
  std::int64_t count = 0;
  std::int64_t bytes = 0;
};
inline Reads reads;
/// A kernel moves its operands to the CPU and back, which is no read by the program.
inline thread_local int kernels_running = 0;

inline at::Generator& generator() {
  static at::Generator own = at::detail::createCPUGenerator(7);
  return own;
}

struct Memory : at::Allocator {
  at::DataPtr allocate(std::size_t size) override {
    void* data = c10::alloc_cpu(size);
    return {data, data, c10::free_cpu, device};
  }
  void copy_data(void* to, const void* from, std::size_t size) const override { default_copy_data(to, from, size); }
};
inline Memory memory;

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return device.type(); }
  c10::Device exchangeDevice(c10::Device) const override { return device; }
  c10::Device getDevice() const override { return device; }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Stream getStream(c10::Device) const override { return c10::Stream(c10::Stream::DEFAULT, device); }
  c10::Stream getDefaultStream(c10::Device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream) const override { return getStream(device); }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override { return generator(); }
};
inline Hooks hooks;

/// From the first call on, libtorch takes it for the process's accelerator. So a test of a real GPU runs apart.
inline torch::Device open() {
  if (!c10::is_privateuse1_backend_registered()) {
    c10::register_privateuse1_backend("simulated");
    c10::SetAllocator(device.type(), &memory);
    at::RegisterPrivateUse1HooksInterface(&hooks);
  }
  return device;
}

inline at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                                std::optional<at::Layout>, std::optional<at::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(sizes, strides, &memory, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

inline at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                        std::optional<at::Device>, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

inline at::Tensor on_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), at::dtype(tensor.scalar_type()));
}

inline at::Tensor transfer(const at::Tensor& from, const at::Tensor& to, bool) {
  if (to.is_cpu() && kernels_running == 0) {
    reads.count += 1;
    reads.bytes += static_cast<std::int64_t>(from.nbytes());
  }
  on_cpu(to).copy_(on_cpu(from));
  return to;
}

inline at::Tensor resize_and_copy(const at::Tensor& from, const at::Tensor& to) {
  if (to.sizes() != from.sizes()) at::native::resize_(to, from.sizes(), std::nullopt);
  return transfer(from, to, false);
}

inline at::Scalar item(const at::Tensor& tensor) { return tensor.cpu().item(); }

inline at::Tensor& set_storage(at::Tensor& tensor, at::Storage storage, std::int64_t offset, c10::IntArrayRef sizes,
                               c10::IntArrayRef strides) {
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

/// `Module::to` asks.
inline bool can_replace(const at::Tensor&, const at::Tensor&) { return true; }

inline void swap_generators() {
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = cpu.get_state();
  cpu.set_state(generator().get_state());
  generator().set_state(state);
}

inline void run_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  for (const c10::IValue& operand : torch::jit::last(*stack, op.schema().arguments().size())) {
    const bool is_on_host = operand.isTensor() && operand.toTensor().defined() && operand.toTensor().is_cpu();
    TORCH_CHECK(!is_on_host || operand.toTensor().dim() == 0, op.schema().name(), " has tensors on two devices");
  }
  const bool draws = op.hasTag(at::Tag::nondeterministic_seeded);
  ++kernels_running;
  if (draws) swap_generators();
  const auto done = c10::make_scope_exit([&] {
    if (draws) swap_generators();
    --kernels_running;
  });
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", empty);
  m.impl("empty_strided", empty_strided);
  m.impl("_copy_from", transfer);
  m.impl("_copy_from_and_resize", resize_and_copy);
  m.impl("_local_scalar_dense", item);
  m.impl("set_.source_Storage_storage_offset", set_storage);
  m.impl("set_.source_Tensor", at::native::set_tensor_);
  m.impl("resize_", at::native::resize_);
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("_has_compatible_shallow_copy_type", can_replace);
  m.impl("_reshape_alias", at::native::_reshape_alias);
}
TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<&run_kernel>()); }

}  // namespace simulated_gpu
