// What makes a run what it is, beyond the edits of stock/random_edits_test.cpp.
#include <cmath>

#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace identity_test {
using namespace tenter;
using namespace support;

bool agree(const Tensor& a, const Tensor& b) {
  DataDigest one;
  DataDigest other;
  one.add(a);
  other.add(b);
  return DataDigest::agree(one.stored(), other.stored());
}

TEMPLATE_TEST_CASE("data is the same if its last bits differ, and not if one number or the order does", "[promise12]",
                   float, double) {
  const std::int64_t size = GENERATE(7, 1024, 50'001);
  Tensor data(dtype_of<TestType>, {size});
  for (std::int64_t i = 0; i < size; ++i) data.mutable_values<TestType>()[i] = static_cast<TestType>(std::sin(i));
  if (GENERATE(false, true)) data.mutable_values<TestType>()[3] = NAN;
  const auto edited = [&](const std::function<void(std::span<TestType>)>& edit) {
    Tensor copy = data.clone();
    edit(copy.mutable_values<TestType>());
    return copy;
  };
  CHECK(agree(data, edited([](auto values) {
                for (TestType& value : values) value = std::nextafter(std::nextafter(value, TestType(2)), TestType(2));
              })));
  CHECK_FALSE(agree(data, edited([](auto values) { values.back() += TestType(0.02); })));
  CHECK_FALSE(agree(data, edited([](auto values) { std::swap(values[0], values[1]); })));
  CHECK_FALSE(agree(data, edited([](auto values) { values[5] = NAN; })));
  CHECK_FALSE(agree(data, data.reshaped({1, size})));
}

TEST_CASE("digests are the same on every platform and in every release", "[promise12]") {
  CHECK(detail::in_hex(detail::digest(Tensor::of<std::int64_t>({5}, {1, 2, 3, 4, 5}))) == "262b2dd44108db89");
  DataDigest digest;
  digest.add(Tensor::of<double>({2}, {1, 2}));
  CHECK(digest.stored().at(2) == Approx(0.6288593054));
}

BACKEND_TEST("other loaded weights are another run, and other drawn ones are not", "[promise12]") {
  const TempDir dir;
  const auto launch = [&](std::optional<double> loaded, std::int64_t epochs) {
    Ramp<TestType> ramp(1);
    write_safetensors(dir / "start", {{"w", loaded.value_or(0)}});
    if (loaded) load_weights(ramp.backend, dir / "start");
    Trainer trainer(ramp.backend, "train", ramp.epochs(epochs, 1));
    trainer.template add<ModelSaver>({.logdir = dir / "run"});
    trainer.train();
    return ramp.weight();
  };
  CHECK(launch(10, 1) == 9);
  CHECK(launch(10, 2) == 8);
  CHECK_ERROR(launch(20, 3), ValueError, "the loaded weights");
  CHECK_ERROR(launch({}, 3), ValueError, ".start_from");
}

TEST_CASE("an input can say that its data differs in every launch", "[promise12]") {
  std::vector<StateDict> snapshots;
  for (const std::int64_t epochs : {1, 2}) {
    Rig<Graph> rig;
    rig.backend.placeholder<double>("noise", {-1});
    Trainer trainer(rig.backend, "train", rig.epochs(epochs, {}));
    trainer.add(Batches({.data = {{"noise", Tensor::of<double>({1}, {0.5 * static_cast<double>(epochs)})}},
                         .differs_by_launch = true}));
    trainer.add(SnapshotKeeper<Graph>(snapshots, 0));
    CHECK(trainer.train().step == epochs);
  }
}

TEST_CASE("opening a session never discards trained weights in silence", "[promise10]") {
  Ramp<Graph> ramp(1);
  const auto train = [&](std::optional<bool> initialize) {
    Trainer(ramp.backend, "train",
            {.max_epoch = 1, .steps_per_epoch = 3, .session = {.initialize = initialize, .log = ramp.log}})
        .train();
    return ramp.weight();
  };
  CHECK(train({}) == -3);
  CHECK_ERROR(train({}), StateError, ".initialize = false");
  {
    MonitoredSession session(ramp.backend, {.log = ramp.log});
    CHECK(session.run("w").scalar() == -3);
    CHECK_ERROR(session.run("train"), StateError, "graph.reset()");
  }
  CHECK(train(false) == -6);
  CHECK(train(true) == -3);
  ramp.backend.reset();
  CHECK(train({}) == -3);
}

TEST_CASE("a snapshot keeps each entry's owner and kind, whatever its name looks like") {
  Snapshot snapshot{.others = {Entries()}};
  detail::put_entry(snapshot.chief, {Owner::model, "", "a@setting::\"b\"\n", EntryKind::weight, 1.0});
  detail::put_entry(snapshot.others[0], {Owner::piece, "Hook(x y)", "n", EntryKind::state, 2.0, ShareOut::mean});
  const Snapshot read = Snapshot::from_tensors(snapshot.to_tensors());
  CHECK(read.chief.at("a@setting::\"b\"\n").kind == EntryKind::weight);
  const Entry& entry = read.others.at(0).begin()->second;
  CHECK((entry.owner == Owner::piece && entry.piece == "Hook(x y)" && entry.per_worker == ShareOut::mean));
}

}  // namespace identity_test
