#include <array>
#include <deque>
#include <random>
#include <span>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"

namespace plain_state_test {
using namespace tenter;
using namespace support;

struct Transition {
  bool operator==(const Transition&) const = default;
  std::array<float, 2> seen;
  std::int32_t action;
  float reward;
};

struct WithPointer {
  int count;
  struct {
    float scale[2];
    float* values;
  } inner;
};
struct WithView {
  std::span<float> values;
};
struct Large {
  float values[100'000];
};
static_assert(detail::Trackable<Transition> && detail::Trackable<Large> && detail::Trackable<std::span<Transition>>);
static_assert(!detail::Trackable<WithPointer> && !detail::Trackable<WithView> && !detail::Trackable<float*> &&
              !detail::Trackable<std::vector<WithPointer>> && !detail::Trackable<std::span<const float>> &&
              !detail::Trackable<std::string_view> && !detail::Trackable<const Transition>);

/// The tensor that stands for `value`, once it has come back equal both as a field and as a tracked object.
template <class T>
Tensor stored(T value) {
  StateDict saved;
  State::saving_to(saved)("x", value);
  T field{};
  State::restoring_from(saved)("x", field);
  CHECK((field == value));

  Loop loop;
  T tracked{};
  track(loop, "x", tracked);
  loop.load(saved, StateScope::all);
  CHECK((tracked == value));
  StateDict again;
  loop.save(again, StateScope::all);
  CHECK((again == saved));
  return saved.at("x");
}

TEST_CASE("arrays of numbers are stored by value, in their shape") {
  CHECK(stored(std::array<double, 3>{1, 2, 3}) == Tensor::of<double>({3}, {1, 2, 3}));
  CHECK(stored(std::array<std::array<std::int16_t, 1>, 2>{{{-1}, {2}}}) == Tensor::of<std::int64_t>({2, 1}, {-1, 2}));
  CHECK(stored(std::vector<std::array<float, 2>>{{1, 2}}) == Tensor::of<float>({1, 2}, {1, 2}));
  CHECK(stored(std::vector<bool>{true, false}) == Tensor::of<bool>({2}, {true, false}));
  CHECK(stored(std::optional<std::array<int, 1>>({4})) == Tensor::of<std::int64_t>({1}, {4}));
}

TEST_CASE("structs are stored as their bytes, and engines as their text") {
  const Transition transition{{0.5F, -1}, 3, 2};
  CHECK(stored(transition).shape() == Shape{16});
  CHECK(stored(std::array{transition, transition}).shape() == Shape{2, 16});
  CHECK(stored(std::deque{transition, Transition{}, transition}).shape() == Shape{3, 16});
  CHECK(stored(std::vector<Transition>()).shape() == Shape{0, 16});
  CHECK(stored(std::minstd_rand(12)) == Tensor::of<std::uint8_t>({2}, {'1', '2'}));
  std::mt19937_64 engine(5);
  std::normal_distribution<double> normal;
  normal(engine);
  stored(engine);
  stored(normal);
}

/// Every way to hold memory that must be restored where it is. Each step adds 1 to the first element of each.
struct Buffers {
  Buffers() = default;
  Buffers(const Buffers&) = delete;

  void step() {
    for (double& each : memory) each += 1;
    array[0][0] += 1;
    own_values[0] += 1;
  }
  void state(State& state) {
    state("view", view);
    state("span", std::span(&memory[1], 1));
    state("held_span", held_span);
    state("array", array);
    state("own", own);
    state("optional", optional);
    state("named", named);
  }
  template <class Target>
  void track_each(Target& target) {
    track(target, "view", view);
    track(target, "span", std::span(&memory[1], 1));
    track(target, "held_span", held_span);
    track(target, "array", array);
    track(target, "own", own);
    track(target, "optional", optional);
    track(target, "last", memory[4]);
  }
  std::vector<double> firsts() const {
    return {memory[0], memory[1], memory[2], memory[3], memory[4], static_cast<double>(array[0][0]), own.at(0)};
  }

  double memory[5] = {};
  Tensor view = Tensor::borrow({1}, &memory[0]);
  std::span<double> held_span{&memory[2], 1};
  std::optional<Tensor> optional = Tensor::borrow({1}, &memory[3]);
  StateDict named{{"a", Tensor::borrow({1}, &memory[4])}};
  std::uint16_t array[2][3] = {};
  Tensor own{DType::float64, {4}};
  std::span<double> own_values = own.mutable_values<double>();
};

template <class B>
struct HookWithBuffers : SessionRunHook<B> {
  explicit HookWithBuffers(Buffers& buffers) : buffers(buffers) {}
  void state(State& state) override { buffers.state(state); }
  Buffers& buffers;
};

BACKEND_TEST("spans, arrays and tensors are restored in place", "[promise7]") {
  const std::string way = GENERATE("each", "as one object", "in a hook");
  CAPTURE(way);
  std::vector<StateDict> snapshots;
  for (const std::int64_t epochs : {1, 2}) {
    Rig<TestType> rig;
    Buffers buffers;
    rig.during_train = [&] { buffers.step(); };
    Trainer trainer(rig.backend, "train", rig.epochs(epochs, 3));
    if (way == "each") buffers.track_each(trainer);
    if (way == "as one object") track(trainer, "buffers", buffers);
    if (way == "in a hook") trainer.add(HookWithBuffers<TestType>(buffers));
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    trainer.train();
    CHECK(buffers.firsts() == std::vector<double>(7, 3.0 * static_cast<double>(epochs)));
  }
}

BACKEND_TEST("a recovery takes tracked memory back to the checkpoint", "[promise7]") {
  Rig<TestType> rig;
  Buffers buffers;
  int calls = 0;
  rig.during_train = [&] {
    buffers.step();
    if (++calls == 4) throw AbortedError("passing");
  };
  std::vector<StateDict> snapshots;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 6));
  track(trainer, "buffers", buffers);
  trainer.add(SnapshotKeeper<TestType>(snapshots, 2));
  trainer.train();
  CHECK(buffers.firsts() == std::vector<double>(7, 6));
}

BACKEND_TEST("a tracked object that the checkpoint lacks, or holds in another size, is refused", "[promise8]") {
  std::vector<StateDict> snapshots;
  std::vector<float> memory{1, 2, 3};
  const auto launch = [&](const char* name, std::size_t size) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
    track(trainer, name, std::span(memory.data(), size));
    CHECK_ERROR(track(trainer, name, memory), ValueError, "is tracked already");
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    trainer.train();
  };
  launch("memory", 2);
  CHECK_ERROR(launch("memory", 3), ValueError, "[3]");
  CHECK_ERROR(launch("other", 2), ValueError, "'other'");
}

TEST_CASE("a span of weights is saved from its own memory, and a borrowed tensor never changes its size") {
  std::array<float, 4> memory{};
  Loop loop;
  track(loop, "params", std::span(memory.data(), 4), StateScope::weights);
  StateDict state;
  loop.save(state, StateScope::weights);
  CHECK(state.at("params").values<float>().data() == memory.data());

  Tensor view = Tensor::borrow({3}, memory.data());
  CHECK_ERROR(State::restoring_from(state)("params", view), ValueError, "it is float32 [3]");
}

TEST_CASE("a span that the user holds writes neither into a clone nor into state that was kept") {
  Tensor tensor(DType::float64, {4});
  const std::span<double> values = tensor.mutable_values<double>();
  Loop loop;
  track(loop, "tensor", tensor);
  StateDict state;
  loop.save(state, StateScope::all);
  const Tensor kept = state.at("tensor").owned();
  const Tensor clone = tensor.clone();
  values[0] = 1;
  CHECK(kept.at(0) == 0);
  CHECK(clone.at(0) == 0);
  CHECK(tensor.at(0) == 1);
}

}  // namespace plain_state_test
