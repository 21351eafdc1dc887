// `MlflowSink`: reports a run's parameters, scalars and status to an MLflow tracking server.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/io/hparam.hpp"
#include "tenter/mlflow/detail/reporter.hpp"
#include "tenter/stock/record/hparams.hpp"

namespace tenter {

/// An option that is given wins over its variable.
struct MlflowSinkOptions {
  /// The server, as in "https://host:5000/prefix". If empty, `MLFLOW_TRACKING_URI`. With neither, the sink says so in
  /// one line and does nothing.
  std::string uri{};
  /// The experiment's name; it is created if need be. If empty, `MLFLOW_EXPERIMENT_NAME`, else `MLFLOW_EXPERIMENT_ID`,
  /// else the server's default experiment.
  std::string experiment{};
  /// The name that the run is created with. If empty, its log directory.
  std::string run_name{};
  /// As in `{{"rate", 0.01}, {"optimizer", "adam"}}`. MLflow cannot change a parameter: when a later launch gives
  /// another value, one line says so, and the tag `tenter.changed.NAME` gets it. Values are cut to 6,000 characters.
  std::vector<HParam> params{};
  /// The same for the run's tags, which a later launch overwrites. Values are cut to 8,000 characters.
  std::vector<HParam> tags{};
  /// Sends each record as it reaches the file, without waiting for a checkpoint. No point is doubled even so. But if
  /// a kill or a roll-back has steps done again with other values, the server keeps the first, and a warning says so.
  bool live = false;
  /// The longest that the close waits for the server. What is left then goes with the next launch. Raise it for a
  /// launch that is only to deliver a long backlog.
  Seconds close_timeout{10};
};

/// Keeps one MLflow run equal to the training's metrics.jsonl, over all its launches.
///
///     add_defaults(trainer, {.logdir = "runs/first"});
///     trainer.add<MlflowSink>({.experiment = "mnist", .params = {{"rate", 0.01}}});
///
/// Link `tenter::mlflow`, or libcurl 7.68 or later. The run needs a `JsonLinesSink`, which `add_defaults` brings.
/// Among several workers only the chief reports.
///
/// **What is sent.** The scalars of metrics.jsonl, NaN and infinity included; histograms, text, images and files are
/// not. MLflow cannot delete a point, so a record is sent once a checkpoint that covers it is on the disk: kills and
/// roll-backs then leave no trace. That also holds back the last records of a run that failed or diverged. With `live`,
/// or with neither a `CheckpointSaverHook` nor a `ModelSaver`, records go at once. If the newest checkpoint is damaged,
/// the steps that are done again keep their first values. Time stamps are good to a second, but coarser in the older
/// part of a long backlog.
///
/// **Which run.** Checkpoints hold a random name, which is the run's tag `tenter.run`. So a resume continues the MLflow
/// run, as does a copy of the log directory, and a fresh start makes a new one. Another server or experiment gets a run
/// with the whole history, and so does a training that gets this sink late. The tag `tenter.cursor` says how much of
/// the file the run has. No run is changed that does not show that name, whatever a search returns.
///
/// The run that `MLFLOW_RUN_ID` names goes to the first training that claims it, with the parameter `tenter.run`. Any
/// other, such as a later trial of a sweep, gets a run of its own.
///
/// **Status.** RUNNING while it trains, and still after a `kill -9`. Then FINISHED if `Outcome::ok()`, KILLED if it was
/// preempted, and FAILED if it failed or diverged. The tag `tenter.outcome` says why.
///
/// **Failures.** A thread does the sending, and training neither waits for it nor dies of it. An outage, a refusal or a
/// URI that is not http(s) is one warning. The thread keeps trying, and a later launch sends what is left, even if it
/// has nothing to train. A name that MLflow does not take is one warning too: "top@1" is sent as "top_1-" and a
/// checksum. Of letters, it keeps the Latin, Greek, Cyrillic, Chinese, Japanese and Korean ones. A metric, parameter or
/// tag that the server refuses even so is left out, and costs no other.
///
/// Give the server a SQL store. Its deprecated folder store cannot hold both "a" and "a/b", and doubles the points of a
/// request that takes effect only after it was given up for lost and sent again.
///
/// **Variables,** besides those of the options. They are read when the session opens.
///
/// | Variable | Gives |
/// |---|---|
/// | `MLFLOW_RUN_ID` | A run that exists, to report to in place of the sink's own |
/// | `MLFLOW_WORKSPACE` | The workspace of every request |
/// | `MLFLOW_TRACKING_USERNAME`, `MLFLOW_TRACKING_PASSWORD` | Basic authentication, unless the URI has its own |
/// | `MLFLOW_TRACKING_TOKEN` | A bearer token, if there is no such pair |
/// | `MLFLOW_TRACKING_SERVER_CERT_PATH` | The only certificates to trust: a file, or a folder after `openssl rehash` |
/// | `REQUESTS_CA_BUNDLE`, or else `CURL_CA_BUNDLE` | The same, if that is not set |
/// | `MLFLOW_TRACKING_CLIENT_CERT_PATH` | A PEM file with the client's certificate and key |
/// | `MLFLOW_TRACKING_INSECURE_TLS` | If "true" or "1", the server's certificate is not checked |
/// | `MLFLOW_HTTP_REQUEST_TIMEOUT` | The seconds that one request may take; 120 by default |
///
/// A name or password that no variable gives is taken from the section `[mlflow]` of ~/.mlflow/credentials, as MLflow's
/// client takes it. No credential is logged or stored, and no redirect is followed.
template <class B = Graph>
class MlflowSink : public SessionRunHook<B> {
 public:
  using Options = MlflowSinkOptions;
  explicit MlflowSink(Options options = {}) : MlflowSink(std::move(options), nullptr) {}
  /// For tests.
  MlflowSink(Options options, std::shared_ptr<detail::mlflow::Transport> transport)
      : options_(std::move(options)), transport_(std::move(transport)) {
    if (!(options_.close_timeout >= Seconds(0))) throw ValueError("MlflowSink: 'close_timeout' must not be negative");
    check_names(options_.params, "params");
    check_names(options_.tags, "tags");
  }

  bool chief_only() const override { return true; }
  /// After the sinks, whose file it reads.
  Stage stage() const override { return Stage::decide; }
  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "mlflow");
    declarations.nothing_else(*this);
  }
  void state(State& state) override {
    if (!reporter_) return;
    reporter_->state(state, context_->branched());
    if (!state.restoring()) reporter_->note_snapshot(context_->snapshot_number());
  }

  void after_save(SessionRunContext<B>&, const SavedCheckpoint& checkpoint) override {
    if (reporter_) reporter_->after_save(checkpoint.snapshot_number);
  }

  void begin(SessionRunContext<B>& context) override {
    namespace mlflow = detail::mlflow;
    std::optional<mlflow::Server> server = find_server(context.log());
    if (!server) return;
    context_ = &context;
    only_one_ = context.template shared<std::string>("MlflowSink");
    if (only_one_.use_count() > 1) throw StateError("a run can have only one MlflowSink");
    const auto transport = transport_ ? transport_ : std::make_shared<mlflow::CurlTransport>();
    reporter_ = std::make_shared<mlflow::Reporter>(mlflow::Client(*std::move(server), transport), description(),
                                                   options_.live, context.template shared<detail::SessionFiles>(""),
                                                   context.clock(), context.log());
  }
  void after_create_session(SessionRunContext<B>& context) override {
    if (reporter_) reporter_->start(context.step(), context.restored());
  }
  void after_step(SessionRunContext<B>&) override {
    if (reporter_) reporter_->after_step();
  }
  void write(SessionRunContext<B>& context, std::span<const MetricRecord>) override {
    if (reporter_) reporter_->after_records(context.step());
  }
  void cleanup(const Outcome& outcome) override {
    if (const auto reporter = std::move(reporter_)) reporter->close(outcome, options_.close_timeout);
  }

 private:
  static void check_names(const std::vector<HParam>& pairs, std::string_view option) {
    std::set<std::string_view> names;
    for (const HParam& pair : pairs) {
      if (pair.name().empty()) throw ValueError("MlflowSink: one of '{}' has no name", option);
      if (!names.insert(pair.name()).second) throw ValueError("MlflowSink: '{}' is in '{}' twice", pair.name(), option);
    }
  }

  static std::string option_or(const std::string& option, const char* variable) {
    return option.empty() ? detail::mlflow::variable(variable) : option;
  }

  std::optional<detail::mlflow::Server> find_server(Log& log) const {
    try {
      const std::string uri = option_or(options_.uri, "MLFLOW_TRACKING_URI");
      if (!uri.empty()) return detail::mlflow::Server(uri);
      log.info("MLflow: nothing is reported, since MLFLOW_TRACKING_URI is not set");
    } catch (const ValueError& error) {
      log.warn("MLflow: nothing is reported: {}", error.what());
    }
    return std::nullopt;
  }

  detail::mlflow::RunDescription description() const {
    return {.run_id = detail::mlflow::variable("MLFLOW_RUN_ID"),
            .experiment_name = option_or(options_.experiment, "MLFLOW_EXPERIMENT_NAME"),
            .experiment_id = detail::mlflow::variable("MLFLOW_EXPERIMENT_ID"),
            .run_name = options_.run_name,
            .params = recorded_hparams(*context_, options_.params),
            .tags = options_.tags};
  }

  Options options_;
  SessionRunContext<B>* context_ = nullptr;
  std::shared_ptr<void> only_one_;
  std::shared_ptr<detail::mlflow::Transport> transport_;
  /// From `begin` to `cleanup`, if there is a server.
  std::shared_ptr<detail::mlflow::Reporter> reporter_;
};

}  // namespace tenter
