#include "mlflow/fake_server.hpp"
#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"

namespace mlflow_hparams_test {
using namespace tenter;
using namespace support;

TEST_CASE("record_hparams gives MLflow its parameters, beside the sink's own", "[threads]") {
  const fake_mlflow::Variables variables;
  const TempDir dir;
  const auto server = std::make_shared<fake_mlflow::FakeServer>();
  server->expect_launch();
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 2));
  trainer.add(JsonLinesSink<Loop<>>({.logdir = dir.path()}));
  trainer.add(MlflowSink<Loop<>>({.uri = "http://tracker.example", .params = {{"own", true}}}, server));
  record_hparams(trainer, {{"rate", 0.01}});
  trainer.train();
  CHECK(server->runs.at(0).params == std::map<std::string, std::string>{{"own", "true"}, {"rate", "0.01"}});
}

}  // namespace mlflow_hparams_test
