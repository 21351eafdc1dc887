// A save and a resume copy no large object: it passes through pieces of 4 MiB.
#include <deque>
#include <memory>
#include <mutex>

#include "support/allocations.hpp"
#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace save_memory_test {
using namespace tenter;
using namespace support;

constexpr std::size_t one_piece = detail::piece_size + 1024;
/// Of eight bytes each: more than a resume reads ahead, and no multiple of a piece.
constexpr std::int64_t many = 1'100'000;

/// Passes the state of `from` through a checkpoint into `to`. Returns the largest allocation on the way.
template <class T>
std::size_t pass_on(T& from, T& to) {
  const TempDir dir;
  Loop<> saved;
  Loop<> restored;
  track(saved, "it", from);
  track(restored, "it", to);
  return largest_allocation_in([&] {
    detail::write_checkpoint((dir / "file").string(), detail::state_of(saved));
    restored.load(detail::open_checkpoint((dir / "file").string()), StateScope::all);
  });
}

template <class Numbers>
void mark(Numbers& numbers) {
  for (std::int64_t i = 0; i < many; i += 1009) numbers[i] = static_cast<int>(i);
  numbers[many - 1] = 7;
}

TEMPLATE_TEST_CASE("a large vector is saved and restored in place", "", double, int) {
  std::vector<TestType> from(many);
  std::vector<TestType> to(many);
  mark(from);
  CHECK(pass_on(from, to) <= one_piece);
  CHECK((from == to));
}

TEST_CASE("so are a column-major matrix and a tensor") {
  Eigen::MatrixXd from = Eigen::MatrixXd::Zero(1100, many / 1100);
  Eigen::MatrixXd to = from;
  double* numbers = from.data();
  mark(numbers);
  CHECK(pass_on(from, to) <= one_piece);
  CHECK(std::equal(numbers, numbers + many, to.data()));

  Tensor tensor = Tensor::borrow({many}, numbers).owned();
  Tensor zeros(DType::float64, {many});
  CHECK(pass_on(tensor, zeros) <= one_piece);
  CHECK((tensor == zeros));
}

TEST_CASE("so are the members of an object and of its layers") {
  struct Layer {
    void state(State& state) { state("weights", weights); }
    std::vector<double> weights = std::vector<double>(many);
  };
  struct Net {
    void state(State& state) { state("layers", layers); }
    std::vector<Layer> layers = std::vector<Layer>(1);
  };
  Net from;
  Net to;
  mark(from.layers[0].weights);
  CHECK(pass_on(from, to) <= one_piece);
  CHECK((from.layers[0].weights == to.layers[0].weights));
}

TEST_CASE("what lasts only for the visit is copied") {
  struct Packer {
    void state(State& state) {
      std::vector<std::uint8_t> local(detail::smallest_view, 1);
      state("local", local);
      scratch.assign(detail::smallest_view, 2);
      state("first", scratch);
      if (reuses_scratch) scratch.assign(detail::smallest_view, 3);
    }
    bool reuses_scratch = false;
    std::vector<std::uint8_t> scratch{};
  } packer{GENERATE(false, true)};
  Loop<> loop;
  track(loop, "it", packer);
  const StateDict state = detail::state_of(loop);
  CHECK_FALSE(state.at("it/local").borrows());
  CHECK(state.at("it/first").borrows() == !packer.reuses_scratch);
  CHECK(state.at("it/first").at(0) == 2);
}

TEST_CASE("what a lock guards is copied while it is held") {
  struct Replay {
    void state(State& state) {
      const std::lock_guard lock(*mutex);
      state("items", items);
    }
    std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();
    std::vector<std::uint8_t> items = std::vector<std::uint8_t>(detail::smallest_view, 1);
  };
  Replay alone;
  std::vector<Replay> shards(1);
  Loop<> loop;
  track(loop, "alone", alone);
  track(loop, "shards", shards);
  const StateDict state = detail::state_of(loop);
  alone.items[0] = shards[0].items[0] = 2;  // as another thread may, before the file is written
  CHECK(state.at("alone/items").at(0) == 1);
  CHECK(state.at("shards/all/0/items").at(0) == 1);
}

TEST_CASE("the items of a deque may lie across two pieces") {
  using Frame = std::array<std::uint8_t, 30'000>;
  std::deque<Frame> from(300);
  std::deque<Frame> to;
  for (std::size_t i = 0; i < from.size(); ++i) from[i].fill(static_cast<std::uint8_t>(i));
  pass_on(from, to);
  CHECK((from == to));
}

TEST_CASE("of many small tensors, a resume reads only the first 8 MiB ahead") {
  const TempDir dir;
  StateDict tensors;
  for (int i = 10; i < 30; ++i) tensors[std::to_string(i)] = Tensor(DType::uint8, {1 << 19});
  detail::write_checkpoint((dir / "file").string(), tensors);
  const StateDict opened = detail::open_checkpoint((dir / "file").string());
  CHECK(std::count_if(opened.begin(), opened.end(), [](const auto& each) { return detail::is_in_file(each.second); }) ==
        4);
  CHECK((opened == tensors));
}

TEST_CASE("a resume amid an epoch keeps both of its states in their files", "[promise7]") {
  const TempDir dir;
  std::vector<std::uint8_t> bytes(std::size_t{17} << 20U);
  const auto launch = [&](std::int64_t preempted_at) {
    const Surroundings around;
    bytes.front() = bytes.back() = 0;
    Loop<> loop;
    track(loop, "bytes", bytes, StateScope::weights);
    Trainer trainer(loop, {.max_epoch = 1, .session = around.options()});
    trainer.add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.epochs = 1}});
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      const int at_opening = bytes.back();
      bytes.front() += 10;
      const std::vector<int> amounts{1, 2, 3};
      for (const int amount : trainer.steps(amounts)) {
        bytes.back() += static_cast<std::uint8_t>(amount + at_opening);
        if (amount == preempted_at) trainer.stop_handle().preempt();
      }
    }
    trainer.close();
  };
  CHECK(largest_allocation_in([&] { launch(2); }) <= one_piece);
  CHECK(largest_allocation_in([&] { launch(0); }) <= one_piece);
  CHECK(bytes.front() == 10);
  CHECK(bytes.back() == 6);
}

}  // namespace save_memory_test
