// `MinSaver` and `MaxSaver`: keep the weights that gave a metric its best readings, in files of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/io/weights.hpp"
#include "tenter/stock/metric_watcher.hpp"
#include "tenter/stock/mode.hpp"
#include "tenter/stock/save/detail/best_files.hpp"
#include "tenter/stock/save/detail/prefixed_weights.hpp"

namespace tenter {

/// A file holds the weights that gave a reading, for `load_weights`, with "metric", "score" and "step" as metadata. It
/// needs no checkpoint saver, and yields only to a strictly better score, also across launches: delete the files to
/// forget the best scores. But where a checkpoint saver starts afresh, an earlier run's files move to `earlier-N/`.
/// Two savers whose files would have one name are refused before the first step.
struct BestSaverOptions {
  std::filesystem::path logdir{};
  std::string metric{};
  /// If empty, as in "min-validation-loss", with '_' for a control character. ".safetensors" is added where it is
  /// missing.
  std::string filename{};
  /// When to look. If empty, every reading counts.
  Every every{};
  /// How many of the best stay; 0 keeps all. The runners-up are named as in "min-validation-loss-step-500".
  std::int64_t keep = 1;
  /// Training waits only for a copy of the weights, which a thread then writes.
  bool background = false;
  /// Keeps only the weights whose names start with this, and takes it off: "ema." for an average of your own making.
  std::string prefix{};
};

namespace detail {

/// A file holds weights alone, and "metric", "score" and "step" as metadata. Every worker follows the run's leading
/// scores, so that all ask for a save together; the chief then compares with the files.
template <class B>
class BestSaver : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = BestSaverOptions;

  /// Of the very best.
  std::filesystem::path path() const { return path_from(files_.path()); }

  std::string state_key() const override { return fmt::format("{}({})", owner_, files_.key()); }
  void state(State& state) override {
    state("best", score_);
    state("best_step", step_);
    state.per_worker("held", held_, ShareOut::chief);
    state("leaders", leaders_);
    if (state.restoring() && score_ && leaders_.empty()) leaders_.push_back(*score_);  // the first format has none
    state.setting("metric", this->metric());
    state.setting("keep", keep_);
    state.setting("prefix", prefix_);
  }

  void setup_graph() override {
    SessionRunContext<B>& context = this->context();
    forget_readings();
    if (files_.background()) context.will_use_threads();
    weights_under(prefix_, weights_of(context.backend()));
    files_.open(lock_directory(context, files_.folder()), context.template shared<SessionFiles>(""), context.clock(),
                context.log());
  }

  void before_train() override {
    detail::all_weights_of(this->context().backend());
    if (this->context().branched()) forget_readings();
    files_.start(this->context().restored() && !this->context().branched());
    if (files_.is_open()) files_.finite_check().start(weights_under(prefix_, weights_of(this->context().backend())));
    if (files_.is_open() && prefix_.empty() && !this->context().restored()) remark_on_copy();
    // The last launch may have died between this step's checkpoint and this file.
    if (is_due()) this->context().request_save();
  }

  void trigger_step() override { files_.between_steps(); }
  void save(SessionRunContext<B>&, const StateDict&) override { write_if_due(); }
  void cleanup(const Outcome&) override { files_.close(); }

 protected:
  BestSaver(std::string_view owner, Mode mode, const Options& options)
      : Base(options.metric, options.every, owner),
        owner_(owner),
        mode_(mode),
        prefix_(options.prefix),
        keep_(static_cast<std::size_t>(options.keep)),
        files_(owner, mode, options.metric, options.logdir, options.filename, options.keep, options.background) {}

 private:
  void forget_readings() {
    score_.reset();
    step_ = 0;
    held_.clear();
    leaders_.clear();
  }

  StateDict scored_weights() const { return weights_under(prefix_, this->context().scored_weights()); }

  /// Only the program knows which of the two it scores.
  void remark_on_copy() const {
    const std::string prefix = prefix_of_copy(weights_of(this->context().backend()));
    if (prefix.empty()) return;
    this->context().log().info(
        "{0} keeps the model and its copy under '{1}'; if '{2}' scores the copy, keep that alone with .prefix = "
        "\"{1}\"",
        owner_, prefix, this->metric());
  }

  bool is_due() { return score_ && (!held_.empty() || step_ == this->global_step()) && files_.wants(*score_, step_); }

  void write_if_due() {
    if (is_due()) {
      const StateDict weights = held_.empty() ? scored_weights() : held_;
      const SafetensorsMetadata metadata =
          prefix_.empty() ? with_starting_shapes({}, this->context().backend(), weights) : SafetensorsMetadata();
      files_.save(*score_, step_, weights, metadata, this->context().stop_requested());
    }
    held_.clear();
  }

  bool leads(double value, std::int64_t step) const {
    if (score_ && step == step_) return beats(mode_, value, *score_);
    return keep_ == 0 || leaders_.size() < keep_ ? all_finite(value) : beats(mode_, value, leaders_[keep_ - 1]);
  }

  bool wants_weights(std::optional<double> value) const override {
    return !value || leads(*value, this->global_step()) || leads(*value, -1);
  }

  void on_reading(double value, std::int64_t step) override {
    StateDict kept = this->take_kept_weights();
    if (!leads(value, step)) return;
    if (kept.empty() && step != this->global_step() && this->context().is_chief()) return;  // scored before this launch

    if (keep_ != 1 && step != step_ && !held_.empty()) write_if_due();  // it may still be a runner-up
    // One step has one file, so a better reading of the same step takes the other's place.
    if (score_ && step == step_) rank(*score_, false);
    rank(value, true);
    score_ = value;
    step_ = step;
    held_ = kept.empty() ? StateDict() : weights_under(prefix_, kept);
    this->context().request_save();
  }

  void rank(double value, bool enters) {
    auto place = leaders_.begin();
    while (place != leaders_.end() && beats(mode_, *place, value)) ++place;
    if (enters) leaders_.insert(place, value);
    if (!enters && place != leaders_.end()) leaders_.erase(place);
    if (leaders_.size() > keep_) leaders_.resize(keep_);
  }

  std::string_view owner_;
  Mode mode_;
  std::string prefix_;
  std::size_t keep_;
  BestFiles files_;
  /// The best `keep_` scores of this run, the best first.
  std::vector<double> leaders_;
  /// The newest reading to have joined them.
  std::optional<double> score_;
  std::int64_t step_ = 0;
  /// Its weights, where they are no longer the model's.
  StateDict held_;
};

}  // namespace detail

/// Keeps the weights of the lowest readings; see `BestSaverOptions`.
template <class B = Graph>
class MinSaver : public detail::BestSaver<B> {
 public:
  explicit MinSaver(const BestSaverOptions& options) : detail::BestSaver<B>("MinSaver", Mode::min, options) {}
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
};

/// Keeps the weights of the highest readings; see `BestSaverOptions`.
template <class B = Graph>
class MaxSaver : public detail::BestSaver<B> {
 public:
  explicit MaxSaver(const BestSaverOptions& options) : detail::BestSaver<B>("MaxSaver", Mode::max, options) {}
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
};

}  // namespace tenter
