// Takes hyperparameters from a text file that a person edits while the job runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/detail/utf8.hpp"
#include "tenter/io/detail/excerpt.hpp"
#include "tenter/os/file.hpp"
#include "tenter/stock/schedule/detail/announce.hpp"
#include "tenter/stock/schedule/detail/settings_text.hpp"

namespace tenter {

struct HumanHyperParamSetterOptions {
  std::vector<HyperParam> params{"learning_rate"};
  /// Lines of "name: value". It need not exist.
  std::filesystem::path file = "hyper.txt";
  /// The file is also read after the first step of each launch.
  Every every{.time = Seconds(1)};
};

/// While its line is there, a value stands in for that of any schedule; factors still multiply it. A bad line or an
/// unreadable file is a warning, and changes nothing.
///
/// The chief alone reads the file. It publishes each change as the metric "hyper/<name>" or "hyper/<name>/released",
/// which is how other workers hear of it, and what records the edit.
///
/// Once its line or the file is gone, a value stays until a schedule has changed.
///
/// The file is UTF-8, of at most 64 KiB. `=` does for `:`, and `#` or `//` starts a comment. Case, quotes, a decimal
/// comma, any line ending and several values on a line, as in JSON, are accepted. Of two values for one name the later
/// counts. An unknown name, a negative rate, and a value that is no number or is ambiguous (`1,000`) are bad; the first
/// five such lines are named.
template <class B = Graph>
class HumanHyperParamSetter : public Callback<B> {
 public:
  using Options = HumanHyperParamSetterOptions;
  explicit HumanHyperParamSetter(Options options = {}) : path_(detail::path_text(options.file)), every_(options.every) {
    detail::require_period(every_, "HumanHyperParamSetter");
    if (options.params.empty() || path_.empty())
      throw ValueError("HumanHyperParamSetter: give it 'params' and a 'file'");
    for (HyperParam& param : options.params) parameters_.emplace_back(std::move(param));
  }

  void declare(Declarations& declarations) override {
    for (const Parameter& each : parameters_) {
      declarations.publishes(each.tag);
      declarations.publishes(each.release_tag);
    }
    declarations.nothing_else(*this);
  }
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }
  Timing timing() const override { return {.every = every_, .moment = Moment::after_run}; }
  bool needs_steps() const override { return every_.steps > 0; }

  void state(State& state) override {
    for (Parameter& each : parameters_) state(each.param.name(), each);
  }

  void setup_graph() override {
    for (Parameter& each : parameters_) {
      each.value = &this->context().drive(each.param);
      each.value->expect_pins();
      each.typed.reset();
      each.changes = each.releases = 0;
    }
  }

  void before_train() override {
    last_text_.reset();
    has_polled_ = false;
    for (Parameter& each : parameters_) each.value->pin(each.typed);
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    if (!has_polled_) context.request_tick();
  }

  void tick(SessionRunContext<B>&) override { poll(); }

  void trigger_step() override {
    for (Parameter& each : parameters_) {
      if (const auto now = count(each.tag); std::exchange(each.changes, now) != now) {
        each.typed = this->context().metrics().latest(each.tag)->value;
        each.value->pin(each.typed);
        each.value->set_base(*each.typed);
        detail::announce(this->context(), *each.value, fmt::format("'{}' says {:g}", path_, *each.typed));
      }
      if (const auto now = count(each.release_tag); std::exchange(each.releases, now) != now) {
        each.typed.reset();
        each.value->pin(std::nullopt);
        detail::announce(this->context(), *each.value, fmt::format("'{}' no longer sets it", path_));
      }
    }
  }

  /// Other workers hear of a change only in the next step, so with them it waits for that.
  void trigger_epoch() override {
    if (this->context().worker_count() == 1) trigger_step();
  }

  void trigger() override {
    poll();
    trigger_epoch();
  }

 private:
  static constexpr std::uint64_t largest_file = 1U << 16U;
  static constexpr std::size_t most_warnings = 5;

  struct Parameter {
    explicit Parameter(HyperParam param) : param(std::move(param)) {}
    void state(State& state) {
      state("typed", typed);
      state("changes", changes);
      state("releases", releases);
    }

    HyperParam param;
    std::string tag = "hyper/" + param.name();
    std::string release_tag = tag + "/released";
    Hyperparameter* value = nullptr;
    std::optional<double> typed;
    std::int64_t changes = 0;
    std::int64_t releases = 0;
  };

  bool is_rate(std::ptrdiff_t index) const {
    return parameters_[static_cast<std::size_t>(index)].value->kind() == ParameterKind::rate;
  }

  std::int64_t count(const std::string& tag) const {
    return this->context().metrics().latest(tag).value_or(MetricReading()).count;
  }

  void poll() {
    SessionRunContext<B>& context = this->context();
    has_polled_ = true;
    if (!context.is_chief()) return;
    try {
      const std::string text = read();
      if (text != last_text_) publish(detail::parse_settings(*(last_text_ = text)));
      last_error_.clear();
    } catch (const IoError& error) {
      if (std::exchange(last_error_, error.what()) != error.what()) context.log().warn("{}", error.what());
    }
  }

  /// A file that is not there sets nothing, as an empty one does.
  std::string read() const {
    if (!detail::file_exists(path_)) return "";
    const detail::File file(path_, detail::File::Mode::read);
    const std::uint64_t size = file.size();
    if (size > largest_file) throw IoError("'{}' is not read: it has over {} bytes", path_, largest_file);
    std::string text(size, '\0');
    text.resize(file.read(0, std::as_writable_bytes(std::span(text))));
    if (detail::mended_utf8(text) != text || text.find('\0') != std::string::npos) {
      throw IoError("'{}' is not read: it is not UTF-8 text; save it as UTF-8", path_);
    }
    return text;
  }

  void publish(const std::vector<detail::SettingLine>& lines) {
    std::vector<std::string> names;
    for (const Parameter& each : parameters_) names.push_back(detail::folded_name(each.param.name()));
    std::vector<std::optional<double>> wanted(parameters_.size());
    Log& log = this->context().log();
    std::size_t ignored = 0;
    for (const detail::SettingLine& line : lines) {
      const auto name = std::find(names.begin(), names.end(), detail::folded_name(line.name));
      const bool is_known = line.value && name != names.end();
      if (is_known && (*line.value >= 0 || !is_rate(name - names.begin()))) {
        wanted[static_cast<std::size_t>(name - names.begin())] = line.value;
      } else if (++ignored <= most_warnings) {
        log.warn("'{}', line {}: '{}' is ignored: {}", path_, line.number, detail::excerpt(line.text),
                 is_known     ? "a learning rate cannot be negative"
                 : line.value ? "no such parameter; " + detail::suggest(line.name, names)
                              : line.fault);
      }
    }
    if (ignored > most_warnings) log.warn("'{}': {} more lines are ignored", path_, ignored - most_warnings);
    Metrics& metrics = this->context().metrics();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (wanted[i] == parameters_[i].typed) continue;
      if (wanted[i]) metrics.scalar(parameters_[i].tag, *wanted[i]);
      // A line that was not understood may be the one that seems to be gone.
      if (!wanted[i] && ignored == 0) metrics.scalar(parameters_[i].release_tag, 1);
    }
  }

  std::string path_;
  Every every_;
  bool has_polled_ = false;
  std::vector<Parameter> parameters_;
  std::optional<std::string> last_text_;
  std::string last_error_;
};

}  // namespace tenter
