// A simulated device, whose addresses the host cannot touch.
#include <sys/mman.h>

#include <cstring>

#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace device_span_test {
using namespace tenter;
using namespace support;

template <class T>
struct DeviceMemory {
  explicit DeviceMemory(std::size_t count)
      : contents(count),
        address(static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {}
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory() { munmap(address, contents.size() * sizeof(T)); }

  DeviceSpan<T> span(std::string_view stored_as = "") {
    const auto copy = [this](void* to, const void* from, std::size_t bytes) {
      largest_copy = std::max(largest_copy, bytes);
      std::memcpy(to, from, bytes);
    };
    const auto behind = [this](const void* on_device) {
      return &contents.at(static_cast<const T*>(on_device) - address);
    };
    return {address, contents.size(),
            [=](void* to, const void* from, std::size_t bytes) { copy(to, behind(from), bytes); },
            [=](void* to, const void* from, std::size_t bytes) { copy(behind(to), from, bytes); }, stored_as};
  }

  std::vector<T> contents;
  T* address;
  std::size_t largest_copy = 0;
};

TEST_CASE("device memory is saved and restored in its own type, through a bounded buffer", "[promise7]") {
  const TempDir dir;
  struct Generator {
    std::uint32_t words[4];
  };
  for (const std::int64_t steps : {1, 2}) {
    const Surroundings around;
    DeviceMemory<float> weights(4'500'000);
    DeviceMemory<std::uint16_t> halves(3);
    DeviceMemory<Generator> generators(2);
    Loop loop;
    track(loop, "weights", weights.span(), StateScope::weights);
    track(loop, "halves", halves.span("BF16"), StateScope::all);
    track(loop, "generators", generators.span(), StateScope::random);
    Trainer trainer(loop, {.session = around.options(), .max_steps = steps});
    trainer.add<ModelSaver>({.logdir = dir.path(), .every = {.steps = 1}, .keep = 1});
    for ([[maybe_unused]] const auto step : trainer.steps()) {
      weights.contents.back() += 1;
      halves.contents[1] += 0x2000;
      generators.contents[1].words[3] += 7;
    }
    CHECK(trainer.close().ok());
    CHECK(weights.contents.back() == static_cast<float>(steps));
    CHECK(generators.contents[1].words[3] == 7 * steps);
    CHECK(weights.largest_copy == 4U << 20U);
  }
  CHECK(SafetensorsReader(dir / "checkpoints/step-2.safetensors").read("halves").at(1) == 2);
}

TEST_CASE("the guard, the best saver and the average work on device memory") {
  const TempDir dir;
  const Surroundings around;
  DeviceMemory<float> weights(2);
  Loop loop;
  track(loop, "weights", weights.span(), StateScope::weights);
  Trainer trainer(loop, {.session = around.options(), .max_steps = 9});
  trainer.add<WeightAverage>({.equal_weight = true});
  trainer.add<PeriodicEvalHook>(
      {.function = [&] { trainer.metrics().scalar("error", std::abs(weights.contents[0] - 2)); },
       .every = {.steps = 1}});
  const auto& best = trainer.add<MinSaver>({.logdir = dir.path(), .metric = "error"});
  add_defaults(trainer, {.logdir = dir.path(), .checkpoint_every = {.steps = 1}});
  for (const auto step : trainer.steps()) weights.contents[0] += step < 6 ? 1 : NAN;
  CHECK(trainer.close().reason == Reason::diverged);
  CHECK(saved_steps(dir).back() == 5);
  CHECK(read_safetensors(best.path()).at("weights").at(0) == 2);
}

}  // namespace device_span_test
