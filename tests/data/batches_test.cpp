#include "tenter/data/batches.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/run/process_tensors.hpp"

namespace batches_test {
using namespace tenter;
using namespace support;

/// Plays `steps` steps, and returns the batches that the model was fed.
template <class B>
Strings batches_of(Under under, std::int64_t steps, const BatchesOptions& options,
                   std::vector<StateDict>* snapshots = nullptr) {
  Rig<B> rig;
  add_echo(rig, "seen", "data");
  Strings seen;
  play<B>(rig, under, steps, [&](Host<B>& host) {
    host.add(ProcessTensors<B>({{"seen"}, [&](auto&, auto& values) { seen.push_back(to_string(values.tensor())); }}));
    host.add(Batches<B>(options));
    if (snapshots) host.add(SnapshotKeeper<B>(*snapshots, 0));
  });
  return seen;
}

BACKEND_TEST("batches come in order, the last one short unless it is dropped", "") {
  const Under under = EITHER_HOST();
  BatchesOptions options{.data = {{"data", counting(5)}}, .size = 2};
  CHECK(batches_of<TestType>(under, 4, options) == Strings{"[0, 1]", "[2, 3]", "[4]", "[0, 1]"});
  options.drop_last = true;
  CHECK(batches_of<TestType>(under, 3, options) == Strings{"[0, 1]", "[2, 3]", "[0, 1]"});
}

TEST_CASE("the shuffle is a permutation that depends on the seed and the pass alone") {
  const auto order = [](std::uint64_t seed, std::int64_t pass) {
    std::vector<std::int64_t> result(10);
    detail::shuffled_order(result, seed, pass);
    return result;
  };
  // Computed apart from the library. Saved cursors point into these orders, so they must never change.
  CHECK(order(7, 3) == std::vector<std::int64_t>{2, 1, 4, 5, 6, 3, 9, 0, 8, 7});
  CHECK(order(7, 3) != order(7, 4));
  CHECK(order(7, 3) != order(3, 7));

  int first_is[10] = {};
  for (std::int64_t pass = 0; pass < 2000; ++pass) ++first_is[order(1, pass)[0]];
  for (const int count : first_is) CHECK(count == Approx(200).margin(60));
}

TEST_CASE("shuffled rows stay together across Eigen matrices and tensors, and the data set is not copied") {
  Eigen::MatrixXf images(6, 2);
  images << 0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15;
  const Tensor labels = Tensor::of<std::int64_t>({6}, {0, 1, 2, 3, 4, 5});
  Rig<Graph> rig;
  const Node a = rig.backend.placeholder<float>("images", {-1, 2});
  const Node b = rig.backend.placeholder<std::int64_t>("labels", {-1});
  MonitoredSession session(rig.backend, rig.options());
  const auto& batches = session.add(Batches({.data = {{a, images}, {"labels", labels}}, .size = 4, .shuffle = true}));
  CHECK(batches.options().data[1].second.bytes().data() == labels.bytes().data());

  const auto first = session.run({a, b});
  const auto second = session.run({a, b});
  std::vector<double> seen;
  for (const auto* results : {&first, &second}) {
    for (std::int64_t row = 0; row < (*results)[b].size(); ++row) {
      seen.push_back((*results)[b].at(row));
      CHECK((*results)[a].at(2 * row) == seen.back());
      CHECK((*results)[a].at(2 * row + 1) == seen.back() + 10);
    }
  }
  CHECK_FALSE(std::is_sorted(seen.begin(), seen.end()));
  std::sort(seen.begin(), seen.end());
  CHECK(seen == std::vector<double>{0, 1, 2, 3, 4, 5});
}

BACKEND_TEST("one pass is a trainer's epoch", "") {
  Rig<TestType> rig;
  add_echo(rig, "seen", "data");
  Trainer trainer(rig.backend, "train", rig.epochs(2, std::nullopt));
  trainer.template add<Batches>({.data = {{"data", counting(5)}}, .size = 2});
  CHECK(trainer.train().step == 6);
}

BACKEND_TEST("a limit on passes ends a plain loop without an exception", "") {
  Rig<TestType> rig;
  add_echo(rig, "seen", "data");
  const std::int64_t passes = GENERATE(0, 2);
  MonitoredSession session(rig.backend, rig.options());
  session.template add<Batches>({.data = {{"data", counting(5)}}, .size = 2, .passes = passes});
  while (!session.should_stop()) session.run("train");
  const Outcome outcome = session.close();
  CHECK(outcome.reason == Reason::end_of_input);
  CHECK(outcome.step == 3 * passes);
  CHECK(outcome.who == "Batches");
}

BACKEND_TEST("a run that fails does not use its batch up", "") {
  Rig<TestType> rig;
  add_echo(rig, "seen", "data");
  MonitoredSession session(rig.backend, rig.options());
  session.template add<Batches>({.data = {{"data", counting(5)}}, .size = 1});
  CHECK(session.run("seen").scalar() == 0);
  CHECK_THROWS_AS(session.run({"seen", "twice_x"}), InvalidArgumentError);
  CHECK(session.run("seen").scalar() == 1);
}

BACKEND_TEST("a resume seeks to the next batch, and refuses another size or length", "[promise7]") {
  const BatchesOptions options{.data = {{"data", counting(7)}}, .size = 3, .shuffle = true, .seed = 5};
  const Strings whole = batches_of<TestType>(Under::session, 8, options);
  std::vector<StateDict> snapshots;
  for (std::int64_t stop = 1; stop < 8; ++stop) {
    snapshots.clear();
    Strings joined = batches_of<TestType>(Under::session, stop, options, &snapshots);
    for (const auto& batch : batches_of<TestType>(Under::session, 8 - stop, options, &snapshots))
      joined.push_back(batch);
    CHECK(joined == whole);
  }
  CHECK_ERROR(batches_of<TestType>(Under::session, 1, {.data = options.data, .size = 2, .seed = 5}, &snapshots),
              ValueError, "the checkpoint has a batch size of 3, but this run has 2");
  CHECK_ERROR(batches_of<TestType>(Under::session, 1, {.data = {{"data", counting(8)}}, .size = 3}, &snapshots),
              ValueError, "the data of Batches(data) differs");
}

TEST_CASE("Batches names what is wrong with its options") {
  const Tensor five = counting(5);
  CHECK_ERROR(Batches({.size = 1}), ValueError, "'data' is empty");
  CHECK_ERROR(Batches({.data = {{"x", five}}, .size = 0}), ValueError, "at least 1, not 0");
  CHECK_ERROR(Batches({.data = {{"x", five}, {"y", counting(4)}}}), ValueError, "'x' has 5 rows but 'y' has 4");
  CHECK_ERROR(Batches({.data = {{"x", 1.0}}}), ValueError, "'x' has no rows");
  CHECK_ERROR(Batches({.data = {{"x", counting(0)}}}), ValueError, "0 rows make no batch");
  CHECK_ERROR(Batches({.data = {{"x", five}}, .size = 6, .drop_last = true}), ValueError, "5 rows make no batch of 6");
  CHECK_ERROR(Batches({.data = {{"x", five}}, .passes = -1}), ValueError, "passes is negative");
  CHECK_ERROR(batches_of<Graph>(Under::trainer, 1, {.data = {{"dat", five}}}), NotFoundError, "did you mean 'data'");
}

BACKEND_TEST("trainers that follow each other on one model get the batches of one long run", "[promise7]") {
  const std::optional<std::int64_t> length = GENERATE(std::optional<std::int64_t>(), 2);
  const bool numbered = GENERATE(true, false);
  const auto batches = [&](std::int64_t trainers, std::int64_t epochs) {
    Rig<TestType> rig;
    add_echo(rig, "seen", "data");
    Strings seen;
    for (std::int64_t done = 0; done < trainers; ++done) {
      TrainerOptions options = rig.epochs(epochs + (numbered ? done : 0), numbered ? length : std::nullopt);
      options.starting_epoch = 1 + (numbered ? done : 0);
      options.session.initialize = done == 0;
      Trainer trainer(rig.backend, "train", options);
      trainer.add(Batches<TestType>(
          {.data = {{"data", counting(8)}}, .size = 3, .shuffle = true, .passes = trainers == 1 ? 9 : 2}));
      trainer.add(ProcessTensors<TestType>(
          {{"seen"}, [&](auto&, auto& values) { seen.push_back(to_string(values.tensor())); }}));
      trainer.train();
    }
    return seen;
  };
  CHECK(batches(5, 1) == batches(1, 5));
}

}  // namespace batches_test
