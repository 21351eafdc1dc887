// `MinSaver` and `MaxSaver`: keep the weights that gave a metric its best reading, in a file of their own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/parse_number.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/stock/detail/finite_check.hpp"
#include "tenter/stock/metric_watcher.hpp"
#include "tenter/stock/mode.hpp"

namespace tenter {

struct BestSaverOptions {
  std::filesystem::path logdir{};
  std::string metric{};
  /// If empty, as in "min-validation-loss". ".safetensors" is added where it is missing.
  std::string filename{};
  /// When to look. If empty, every reading counts.
  Every every{};
};

namespace detail {

/// The file holds weights alone, and "metric", "score" and "step" as metadata. It yields only to a better score, even
/// one of another launch.
template <class B>
class BestSaver : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = BestSaverOptions;

  const std::filesystem::path& path() const { return path_; }

  std::string state_key() const override { return fmt::format("{}({})", owner_, path_.stem().string()); }
  void state(State& state) override {
    Base::state(state);
    state("best", best_);
    state("best_step", best_step_);
    state("held", held_);
  }

  void setup_graph() override {
    Base::setup_graph();
    best_.reset();
    best_step_ = 0;
    held_.clear();
    warned_ = false;
    weights_of(this->context().backend());
    lock_ = lock_directory(this->context(), path_.parent_path());
    const std::string me = fmt::format("{} for '{}'", owner_, this->metric());
    if (const std::string other = lock_ ? lock_->claim(path_.filename().native(), me) : me;
        !other.empty() && other != me) {
      throw ValueError("the {} and the {} would both write '{}'; give one a 'filename'", other, me, path_.native());
    }
    on_file_ = lock_ ? read_score() : std::nullopt;
  }

  void before_train() override {
    if (lock_) finite_.start(this->context().backend());
    // The last launch may have died between this step's checkpoint and this file.
    if (has_best_weights() && beats_file()) this->context().request_save();
    Base::before_train();
  }

  /// The coming run will change the weights before they can be saved, so a new best takes a copy.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    const std::optional<double> before = best_;
    Base::before_run(context);
    if (best_ == before) return {};
    held_ = weights_of(context.backend());
    for (auto& [name, tensor] : held_) tensor = tensor.owned();
    return {};
  }

  void save(SessionRunContext<B>& context, const StateDict&) override {
    const bool is_due = has_best_weights() && beats_file();
    const StateDict held = std::exchange(held_, {});
    if (!is_due) return;
    const StateDict weights = held.empty() ? weights_of(context.backend()) : held;
    if (const auto fault = finite_.fault_in(weights)) {
      return context.log().warn("not saving '{}': '{}' is not finite", path_.string(), *fault);
    }
    write_safetensors(
        path_, weights,
        {{"metric", this->metric()}, {"score", fmt::format("{}", *best_)}, {"step", std::to_string(best_step_)}});
    on_file_ = best_;
  }

  void cleanup(const Outcome&) override { lock_.reset(); }

 protected:
  BestSaver(std::string_view owner, Mode mode, const Options& options)
      : Base(options.metric, options.every, owner), owner_(owner), mode_(mode), path_(options.filename) {
    if (options.logdir.empty()) throw ValueError("{}: 'logdir' is empty; give it a folder", owner);
    if (path_.empty()) {
      std::string name = (mode == Mode::min ? "min-" : "max-") + options.metric;
      std::replace(name.begin(), name.end(), '/', '-');
      path_ = name;
    }
    if (path_.extension() != ".safetensors") path_ += ".safetensors";
    if (path_.filename().native().size() > 255 || path_.native().find('\0') != std::string::npos) {
      throw ValueError("{}: '{}' cannot be a file's name; give it a 'filename' of up to 243 bytes", owner,
                       path_.native());
    }
    path_ = options.logdir / path_;
  }

 private:
  bool is_better(double value, std::optional<double> best) const {
    return best ? beats(mode_, value, *best) : all_finite(value);
  }
  bool has_best_weights() const { return !held_.empty() || best_step_ == this->global_step(); }
  bool beats_file() const { return lock_ && best_ && is_better(*best_, on_file_); }

  void on_reading(double value, std::int64_t step) override {
    if (!is_better(value, best_)) return;
    if (step != this->global_step()) {
      if (std::exchange(warned_, true)) return;
      return this->context().log().warn(
          "{}: '{}' was published at step {}, and the weights have changed since, so they are not saved; leave "
          "'every' empty, or give it the period at which that is published",
          owner_, this->metric(), step);
    }
    best_ = value;
    best_step_ = step;
    held_.clear();
    this->context().request_save();
  }

  std::optional<double> read_score() const {
    if (!file_exists(path_)) return std::nullopt;
    try {
      SafetensorsMetadata metadata = open_tensors(path_).metadata();
      if (const auto score = parse_number(metadata["score"]); score && metadata["metric"] == this->metric())
        return score;
    } catch (const DataLossError& error) {
      this->context().log().warn("{}; the next best reading replaces it", error.what());
      return std::nullopt;
    }
    throw ValueError("'{}' exists, and holds no score for '{}'; move it, or choose another filename", path_.string(),
                     this->metric());
  }

  std::string_view owner_;
  Mode mode_;
  std::filesystem::path path_;
  std::shared_ptr<DirectoryLock> lock_;
  FiniteCheck finite_;
  std::optional<double> best_;
  std::int64_t best_step_ = 0;
  /// The best weights, where they are no longer the model's.
  StateDict held_;
  std::optional<double> on_file_;
  bool warned_ = false;
};

}  // namespace detail

template <class B = Graph>
class MinSaver : public detail::BestSaver<B> {
 public:
  explicit MinSaver(const BestSaverOptions& options) : detail::BestSaver<B>("MinSaver", Mode::min, options) {}
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
};

template <class B = Graph>
class MaxSaver : public detail::BestSaver<B> {
 public:
  explicit MaxSaver(const BestSaverOptions& options) : detail::BestSaver<B>("MaxSaver", Mode::max, options) {}
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
};

}  // namespace tenter
