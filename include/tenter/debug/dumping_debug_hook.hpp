// Writes the chosen tensors of each run to a safetensors file, for a look after the fact.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/debug/tensor_filter.hpp"
#include "tenter/io/detail/full_disk.hpp"
#include "tenter/io/detail/parse_number.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/io/safetensors.hpp"
#include "tenter/io/text_formats.hpp"
#include "tenter/os/pattern.hpp"

namespace tenter {

struct DumpingDebugHookOptions {
  std::filesystem::path logdir{};
  /// A tensor is dumped if its name and its op fit these shell patterns, and `filter` if there is one.
  std::string pattern = "*";
  std::string op_pattern = "*";
  TensorFilter filter{};
  /// For all the dumps in `logdir` together. The oldest make room for the newest.
  std::uint64_t max_bytes = std::uint64_t{1} << 30;
  /// If empty, every run.
  Every every{};
  /// Nodes to compute besides those that the run needs. A `Loop` computes only what is fetched.
  std::vector<NodeName> names{};
};

/// Files are `logdir`/dump-<number>-step-<step>.safetensors. A run that fails is dumped as far as it got.
///
/// The metadata holds "step", "order" (the names in the order computed, a line each) and "left_out" (how many tensors
/// did not fit `max_bytes`, which also gets a warning). A run in which no tensor is chosen writes no file.
template <class B = Graph>
class DumpingDebugHook : public SessionRunHook<B>, private NodeWatcher {
 public:
  using Options = DumpingDebugHookOptions;
  explicit DumpingDebugHook(Options options) : options_(std::move(options)) {
    if (!options_.every.empty()) detail::require_period(options_.every, "DumpingDebugHook");

    if (options_.logdir.empty()) throw ValueError("DumpingDebugHook: give it a logdir");
    if (options_.max_bytes < 1024) {
      throw ValueError("DumpingDebugHook: max_bytes must be at least 1024, not {}", options_.max_bytes);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool chief_only() const override { return true; }
  Timing timing() const override { return {.every = options_.every, .moment = Moment::after_run}; }

  void state(State& state) override {
    state.setting("pattern", options_.pattern);
    state.setting("op_pattern", options_.op_pattern);
    state.setting("max_bytes", options_.max_bytes);
  }

  void begin(SessionRunContext<B>& context) override {
    fetches_.clear();
    for (const NodeName& name : options_.names) fetches_.add(context.node(name));
    lock_ = detail::lock_directory(context, logdir());
    log_ = &context.log();
    warned_ = false;
    find_earlier_dumps();
  }

  void after_create_session(SessionRunContext<B>& context) override {
    if (lock_) lock_->start(context.restored());
    const std::vector<NodeInfo> nodes = context.backend().describe();
    if (std::any_of(nodes.begin(), nodes.end(), [&](const NodeInfo& node) { return fits_patterns(node); })) return;
    // Only a warning, since a user's own loop names its values as it publishes them.
    log_->warn("DumpingDebugHook: no node has a name like '{}' and an op like '{}'", options_.pattern,
               options_.op_pattern);
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (is_watching_) write_dump();  // that run has failed
    dump_ = {};
    is_watching_ = options_.every.empty() || context.tick_is_coming();
    has_watched_ = false;
    if (!is_watching_) return {};
    step_ = context.next_step();
    return {.fetches = fetches_, .options = {.watcher = this}};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    has_watched_ = std::exchange(is_watching_, false);
    if (options_.every.empty()) tick(context);
  }

  void cleanup(const Outcome&) override {
    const auto held_until_written = std::move(lock_);
    if (std::exchange(is_watching_, false)) write_dump();
  }

 private:
  static constexpr std::string_view prefix = "dump-";

  struct Dump {
    StateDict tensors{};
    /// The names in the order computed, a line each.
    std::string order{};
    std::int64_t left_out = 0;
    /// No less than the file will take.
    std::uint64_t bytes = 256;
  };

  void tick(SessionRunContext<B>& context) override {
    if (!has_watched_) return context.postpone_tick();
    step_ = context.step();
    write_dump();
  }

  bool fits_patterns(const NodeInfo& node) const {
    return detail::matches(options_.pattern, node.name) && detail::matches(options_.op_pattern, node.op);
  }

  void on_node(const NodeInfo& node, std::span<const Tensor>, Tensor& value) override {
    if (!value.has_value() || !fits_patterns(node) || (options_.filter && !options_.filter(node, value))) return;
    std::string key;
    detail::append_json_string(key, node.name);
    const std::uint64_t bytes = value.bytes().size() + 2 * key.size() + 96 + 20 * value.shape().rank();
    if (dump_.bytes + bytes > options_.max_bytes) {
      ++dump_.left_out;
      return;
    }
    dump_.bytes += bytes;
    dump_.order.append(node.name).append("\n");
    dump_.tensors.emplace(node.name, value.owned());
  }

  std::string logdir() const { return detail::path_text(options_.logdir); }

  void find_earlier_dumps() {
    files_.clear();
    total_bytes_ = 0;
    last_number_ = 0;
    for (const std::string& name : detail::list_folder(logdir())) {
      if (!detail::matches("dump-[0-9]*-step-[0-9]*.safetensors", name)) continue;
      remember(detail::leading_integer(name.substr(prefix.size())), detail::path_in(logdir(), name));
    }
  }

  void remember(std::int64_t number, const std::string& path) {
    const std::uint64_t bytes = detail::File(path, detail::File::Mode::read).size();
    files_.emplace(number, std::pair(path, bytes));
    total_bytes_ += bytes;
    last_number_ = std::max(last_number_, number);
  }

  void write_dump() {
    if (dump_.tensors.empty() && dump_.left_out == 0) return;
    const Dump dump = std::exchange(dump_, {});
    if (dump.left_out > 0 && !std::exchange(warned_, true)) {
      log_->warn("DumpingDebugHook: {} tensors of step {} do not fit in max_bytes ({}), and are left out",
                 dump.left_out, step_, options_.max_bytes);
    }
    if (dump.tensors.empty()) return;
    for (; total_bytes_ + dump.bytes > options_.max_bytes; files_.erase(files_.begin())) {
      const auto& [oldest, bytes] = files_.begin()->second;
      detail::remove_unless_in_use(oldest);
      total_bytes_ -= bytes;
    }
    const std::string path =
        detail::path_in(logdir(), fmt::format("{}{:06}-step-{}.safetensors", prefix, last_number_ + 1, step_));
    dispensable_.write(*log_, [&] {
      write_safetensors(
          path, dump.tensors,
          {{"step", std::to_string(step_)}, {"order", dump.order}, {"left_out", std::to_string(dump.left_out)}});
      remember(last_number_ + 1, path);
    });
  }

  Options options_;
  Fetches<B> fetches_;
  std::shared_ptr<detail::DirectoryLock> lock_;
  detail::DispensableFiles dispensable_;
  Log* log_ = nullptr;
  /// The run under way, and the last one.
  bool is_watching_ = false;
  bool has_watched_ = false;
  bool warned_ = false;
  std::int64_t step_ = 0;
  Dump dump_;
  /// By number, each with its size.
  std::multimap<std::int64_t, std::pair<std::string, std::uint64_t>> files_;
  std::uint64_t total_bytes_ = 0;
  std::int64_t last_number_ = 0;
};

}  // namespace tenter
