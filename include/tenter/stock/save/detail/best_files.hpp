// The files of a `MinSaver` or a `MaxSaver`: the best under the plain name, and the runners-up with their steps.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/io/directory_lock.hpp"
#include "tenter/stock/detail/finite_check.hpp"
#include "tenter/stock/mode.hpp"
#include "tenter/stock/save/detail/save_slot.hpp"

namespace tenter::detail {

/// The files themselves are the record of their scores, so they yield only to better ones, even of another launch.
class BestFiles {
 public:
  /// An empty `filename` is made from the mode and the metric. A `keep` of 0 keeps all.
  BestFiles(std::string_view owner, Mode mode, std::string metric, const std::filesystem::path& logdir,
            const std::string& filename, std::int64_t keep, bool background);
  bool background() const { return slot_.background(); }

  const std::filesystem::path& path() const { return path_; }
  FiniteCheck& finite_check() { return finite_; }
  /// False on a worker that is not the chief.
  bool is_open() const { return lock_ != nullptr; }

  void open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session, Log& log);
  void close();

  /// Whether such weights would get a file. It waits for the save before.
  bool wants(double score, std::int64_t step);
  /// Once `wants` has said so. A last save has no training to make way for, so it takes no copy.
  void save(double score, std::int64_t step, const StateDict& weights, bool is_last);
  /// Waits for the save under way.
  void join();

 private:
  struct Entry {
    double score = 0;
    std::int64_t step = 0;
    bool has_plain_name = false;
  };

  std::string path_of(const Entry& entry) const;
  std::optional<Entry> read(const std::string& path) const;
  void add(const Entry& entry);
  void write(Entry entry, const StateDict& weights);
  void arrange();

  std::string_view owner_;
  Mode mode_;
  std::string metric_;
  std::filesystem::path path_;
  std::size_t keep_;
  std::shared_ptr<DirectoryLock> lock_;
  Log* log_ = nullptr;
  FiniteCheck finite_;
  SaveSlot slot_;
  /// The best first.
  std::vector<Entry> entries_;
  /// What the last save found not finite.
  std::optional<std::string> fault_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail {

inline constexpr std::string_view weights_extension = ".safetensors";

TENTER_ENTRY_BODY BestFiles::BestFiles(std::string_view owner, Mode mode, std::string metric,
                                       const std::filesystem::path& logdir, const std::string& filename,
                                       std::int64_t keep, bool background)
    : owner_(owner),
      mode_(mode),
      metric_(std::move(metric)),
      keep_(keep == 0 ? SIZE_MAX : static_cast<std::size_t>(keep)),
      slot_(background) {
  if (logdir.empty()) throw ValueError("{}: 'logdir' is empty; give it a folder", owner);
  if (keep < 0) throw ValueError("{}: 'keep' is negative ({}); 0 keeps the weights of every reading", owner, keep);
  std::string name = filename;
  if (name.empty()) {
    name = (mode == Mode::min ? "min-" : "max-") + metric_;
    std::replace(name.begin(), name.end(), '/', '-');
  }
  if (!name.ends_with(weights_extension)) name += weights_extension;
  const std::size_t longest = keep == 1 ? 255 : 230;  // leaving room for the step
  if (name_of(name).size() > longest || name.find('\0') != std::string::npos) {
    throw ValueError("{}: '{}' cannot be a file's name; give it a 'filename' of up to {} bytes", owner, name, longest);
  }
  path_ = logdir / name;
}

TENTER_COLD_BODY std::string BestFiles::path_of(const Entry& entry) const {
  const std::string_view plain = path_.native();
  if (entry.has_plain_name) return path_;
  return fmt::format("{}-step-{}{}", plain.substr(0, plain.rfind('.')), entry.step, weights_extension);
}

TENTER_COLD_BODY void BestFiles::open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session,
                                      Log& log) {
  lock_ = std::move(lock);
  log_ = &log;
  entries_.clear();
  if (!lock_) return;
  slot_.open(std::move(session));
  const std::string me = fmt::format("{} for '{}'", owner_, metric_);
  const std::string other = lock_->claim(name_of(path_.native()), me);
  if (!other.empty() && (other != me || keep_ > 1)) {
    throw ValueError("the {} and the {} would both write '{}'; give one a 'filename'", other, me, path_.native());
  }
  const std::optional<Entry> best = file_exists(path_) ? read(path_) : std::nullopt;
  if (best) add(*best);
  if (keep_ == 1) return;
  const std::string folder = folder_of(path_.native());
  for (const std::string& name : list_folder(folder)) {
    const std::int64_t step = std::strtoll(name.c_str() + (name.rfind('-') + 1), nullptr, 10);
    if (name != name_of(path_of({.step = step})) || (best && best->step == step)) continue;
    if (const std::optional<Entry> entry = read(path_in(folder, name))) add({entry->score, step});
  }
  arrange();
}

TENTER_COLD_BODY std::optional<BestFiles::Entry> BestFiles::read(const std::string& path) const {
  try {
    SafetensorsMetadata metadata = open_tensors(path).metadata();
    const std::optional<double> score = parse_number(metadata["score"]);
    if (score && metadata["metric"] == metric_) return Entry{*score, std::atoll(metadata["step"].c_str()), true};
  } catch (const DataLossError& error) {
    log_->warn("{}; the next best reading takes its place", error.what());
    return std::nullopt;
  }
  throw ValueError("'{}' exists, and holds no score for '{}'; move it, or choose another filename", path, metric_);
}

TENTER_COLD_BODY void BestFiles::add(const Entry& entry) {
  auto place = entries_.begin();
  while (place != entries_.end() && !beats(mode_, entry.score, place->score) &&
         (entry.score != place->score || entry.step > place->step)) {
    ++place;
  }
  entries_.insert(place, entry);
}

TENTER_COLD_BODY bool BestFiles::wants(double score, std::int64_t step) {
  if (!lock_) return false;
  join();
  // A resume comes by the same readings again.
  for (const Entry& entry : entries_) {
    if (entry.step == step) return beats(mode_, score, entry.score);
  }
  return entries_.size() < keep_ || beats(mode_, score, entries_.back().score);
}

TENTER_COLD_BODY void BestFiles::save(double score, std::int64_t step, const StateDict& weights, bool is_last) {
  const bool defer = slot_.background() && !is_last;
  lock_->renew();
  slot_.start(weights, defer, [this, score, step](const StateDict& tensors) { write({score, step}, tensors); });
  if (!defer) join();
}

TENTER_COLD_BODY void BestFiles::write(Entry entry, const StateDict& weights) {
  fault_ = finite_.fault_in(weights);
  if (fault_) return;
  const auto is_replaced = [&](const Entry& old) { return keep_ == 1 || old.step == entry.step; };
  const auto replaced = std::find_if(entries_.begin(), entries_.end(), is_replaced);
  entry.has_plain_name = replaced != entries_.end() ? replaced->has_plain_name : entries_.empty();
  SafetensorsMetadata metadata;
  metadata["metric"] = metric_;
  metadata["score"] = fmt::format("{}", entry.score);
  metadata["step"] = fmt::format("{}", entry.step);
  write_tensors(path_of(entry), weights, metadata);
  if (replaced != entries_.end()) entries_.erase(replaced);
  add(entry);
  arrange();
}

/// Gives the best the plain name, and removes what is not to be kept. After a kill, it goes on where it was.
TENTER_COLD_BODY void BestFiles::arrange() {
  // From the worst up, so that the plain name is free before it is taken.
  for (std::size_t rank = entries_.size(); rank-- > 0;) {
    Entry& entry = entries_[rank];
    if (entry.has_plain_name == (rank == 0)) continue;
    const std::string from = path_of(entry);
    entry.has_plain_name = rank == 0;
    if (file_exists(from)) move_file(from, path_of(entry));
  }
  for (; entries_.size() > keep_; entries_.pop_back()) remove_file(path_of(entries_.back()));
}

TENTER_COLD_BODY void BestFiles::join() {
  if (slot_.join() && fault_) log_->warn("not saving '{}': '{}' is not finite", path_.native(), *fault_);
}

TENTER_COLD_BODY void BestFiles::close() {
  const auto held_until_written = std::move(lock_);
  join();
  slot_.close();
}

}  // namespace tenter::detail

#endif
