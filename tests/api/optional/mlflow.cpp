// The public names for MLflow. This file must keep compiling unedited; tests/integration/mlflow_driver.cpp runs it.
#include <tenter/core/hook_host.hpp>
#include <tenter/loop/loop.hpp>
#include <tenter/mlflow.hpp>

namespace api_mlflow {

void report(tenter::HookHost<tenter::Loop<>>& host, double rate, bool live, tenter::Seconds close_timeout) {
  const tenter::MlflowSinkOptions options{.uri = "",
                                          .experiment = "",
                                          .run_name = "driver",
                                          .params = {{"rate", rate}, {"optimizer", "adam"}, {"empty", ""}},
                                          .tags = {{"owner", "ann"}},
                                          .live = live,
                                          .close_timeout = close_timeout};
  host.add<tenter::MlflowSink>(options);
}

}  // namespace api_mlflow
