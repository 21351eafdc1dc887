// The files of a `MinSaver` or a `MaxSaver`: the best under the plain name, and the runners-up with their steps.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/finite_check.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/io/safetensors.hpp"
#include "tenter/stock/mode.hpp"
#include "tenter/stock/save/detail/save_slot.hpp"

namespace tenter::detail {

/// The files themselves are the record of their scores, so they yield only to better ones, even of another launch.
/// But where a checkpoint saver finds that the run starts afresh, those of an earlier run are set aside.
class BestFiles {
 public:
  /// An empty `filename` is made from the mode and the metric. A `keep` of 0 keeps all.
  BestFiles(std::string_view owner, Mode mode, std::string metric, const std::filesystem::path& logdir,
            const std::string& filename, std::int64_t keep, bool background);
  bool background() const { return slot_.background(); }

  const std::string& path() const { return path_; }
  std::string folder() const { return folder_of(path_); }
  /// For a state key: the name without its extension, and with the metric's characters as they are.
  std::string key() const { return key_; }
  FiniteCheck& finite_check() { return finite_; }
  /// False on a worker that is not the chief.
  bool is_open() const { return lock_ != nullptr; }

  /// In `begin`. It changes nothing on the disk, since the launch may yet be refused.
  void open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session, Clock& clock, Log& log);
  /// In `after_create_session`.
  void start(bool restored);
  /// Once a step. It has a save that a full disk holds up tried again.
  void between_steps() {
    if (!lock_) return;
    slot_.session().queue.retry_if_due();
    if (marked_ && !slot_.session().awaits_first_checkpoint) unmark();
  }
  void close();

  /// Whether such weights would get a file. It waits for the save before.
  bool wants(double score, std::int64_t step);
  /// Once `wants` has said so. A last save has no training to make way for, so it takes no copy.
  void save(double score, std::int64_t step, const StateDict& weights, const SafetensorsMetadata& metadata,
            bool is_last);

 private:
  struct Entry {
    double score = 0;
    std::int64_t step = 0;
    bool has_plain_name = false;
  };

  std::string path_of(const Entry& entry) const;
  std::string marker() const { return unsaved_marker(folder(), name_of(path_)); }
  std::optional<std::int64_t> step_of_runner_up(const std::string& name) const;
  std::vector<std::string> names_on_disk() const;
  void choose_path();
  void set_earlier_run_aside();
  void unmark();
  void join(Patience patience = Patience::training);
  std::optional<Entry> read(const std::string& path) const;
  void add(const Entry& entry);
  void write(Entry entry, const StateDict& weights, SafetensorsMetadata metadata);
  void arrange();

  std::string_view owner_;
  Mode mode_;
  std::string metric_;
  std::string key_;
  std::string usual_path_;
  /// Where an earlier release or another system has left files under one of these, that name stays in use.
  std::vector<std::string> other_paths_;
  /// One of those.
  std::string path_;
  std::size_t keep_;
  std::shared_ptr<DirectoryLock> lock_;
  Log* log_ = nullptr;
  FiniteCheck finite_;
  SaveSlot slot_;
  /// The best first.
  std::vector<Entry> entries_;
  /// The score of the save that was started last.
  double saving_ = 0;
  /// The `unsaved_marker` may be on the disk.
  bool marked_ = false;
  /// What the last save found not finite.
  std::optional<std::string> fault_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <utility>

#include "tenter/core/detail/utf8.hpp"
#include "tenter/io/atomic_file.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail {

inline constexpr std::string_view weights_extension = ".safetensors";

/// With '_' for each control character.
TENTER_COLD inline std::string printable_name(std::string_view name) {
  std::string printable;
  for_each_character(name, [&](std::string_view character) {
    const bool is_control = character == "\n" || character == "\t" || escape_controls(character) != character;
    printable += is_control ? "_" : character;
  });
  return printable;
}

TENTER_COLD inline std::string name_for_windows(std::string_view name) {
  std::string allowed = printable_name(name);
  std::replace_if(allowed.begin(), allowed.end(), windows_forbids, '_');
  return allowed;
}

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
  key_ = name.substr(name.rfind('/') + 1);
  if (key_ != weights_extension) key_.resize(key_.size() - weights_extension.size());
  const auto in_logdir = [&](const std::string& each) { return path_text(logdir / path_from(each)); };
  const std::string usual_name = !filename.empty() ? name : is_windows ? name_for_windows(name) : printable_name(name);
  path_ = usual_path_ = in_logdir(usual_name);
  if (filename.empty() && !is_windows) other_paths_ = {in_logdir(name), in_logdir(name_for_windows(name))};
  std::erase(other_paths_, usual_path_);
}

TENTER_COLD_BODY std::string BestFiles::path_of(const Entry& entry) const {
  if (entry.has_plain_name) return path_;
  return fmt::format("{}-step-{}{}", path_.substr(0, path_.rfind('.')), entry.step, weights_extension);
}

TENTER_COLD_BODY std::optional<std::int64_t> BestFiles::step_of_runner_up(const std::string& name) const {
  const std::int64_t step = leading_integer(name.substr(name.rfind('-') + 1));
  return name == name_of(path_of({.step = step})) ? std::optional(step) : std::nullopt;
}

TENTER_COLD_BODY std::vector<std::string> BestFiles::names_on_disk() const {
  std::vector<std::string> names = list_folder(folder());
  std::erase_if(names, [&](const std::string& name) { return name != name_of(path_) && !step_of_runner_up(name); });
  return names;
}

TENTER_COLD_BODY void BestFiles::choose_path() {
  for (const std::string& other : other_paths_) {
    path_ = other;
    if (!names_on_disk().empty()) return;
  }
  path_ = usual_path_;
}

TENTER_COLD_BODY void BestFiles::open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session,
                                      Clock& clock, Log& log) {
  lock_ = std::move(lock);
  log_ = &log;
  entries_.clear();
  marked_ = false;
  if (!lock_) return;
  slot_.open(std::move(session), clock, log);
  slot_.session().on_fresh_start.emplace_back([this] { set_earlier_run_aside(); });
  choose_path();
  const std::string me = fmt::format("{} for '{}'", owner_, metric_);
  const std::string other = lock_->claim(name_of(path_), me);
  if (!other.empty() && (other != me || keep_ > 1)) {
    throw ValueError("the {} and the {} would both write '{}'; give one a 'filename'", other, me, path_);
  }
  lock_->claim(fmt::format("{}-step-*{}", name_of(path_.substr(0, path_.rfind('.'))), weights_extension), me);
  const std::optional<Entry> best = file_exists(path_) ? read(path_) : std::nullopt;
  if (best) add(*best);
  if (keep_ == 1) return;
  for (const std::string& name : names_on_disk()) {
    const std::optional<std::int64_t> step = step_of_runner_up(name);
    if (!step || (best && best->step == *step)) continue;
    if (const std::optional<Entry> entry = read(path_in(folder(), name))) add({entry->score, *step});
  }
}

TENTER_COLD_BODY void BestFiles::start(bool restored) {
  if (!lock_) return;
  join();
  lock_->start(restored);
  slot_.session().note_start(restored);
  // Before the first checkpoint, the files may be an earlier run's.
  if (!lock_->is_held() || slot_.session().awaits_first_checkpoint) return;
  if (file_exists(marker())) unmark();
  arrange();
}

TENTER_COLD_BODY void BestFiles::set_earlier_run_aside() {
  marked_ = file_exists(marker());
  if (marked_) return arrange();
  for (const std::string& name : names_on_disk()) lock_->archive().take(name, *log_);
  entries_.clear();
  path_ = usual_path_;
}

TENTER_COLD_BODY void BestFiles::unmark() {
  remove_file(marker());
  marked_ = false;
}

TENTER_COLD_BODY std::optional<BestFiles::Entry> BestFiles::read(const std::string& path) const {
  try {
    SafetensorsMetadata metadata = open_tensors(path).metadata();
    const std::optional<double> score = parse_number(metadata["score"]);
    if (score && metadata["metric"] == metric_) return Entry{*score, leading_integer(metadata["step"]), true};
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
  slot_.session().set_earlier_run_aside();
  // Where only the best stays, a save that a full disk holds up gives way to a better one.
  if (keep_ == 1 && slot_.is_held()) {
    return beats(mode_, score, saving_) && (entries_.empty() || beats(mode_, score, entries_.front().score));
  }
  join();
  // A resume comes by the same readings again.
  for (const Entry& entry : entries_) {
    if (entry.step == step) return beats(mode_, score, entry.score);
  }
  return entries_.size() < keep_ || beats(mode_, score, entries_.back().score);
}

TENTER_COLD_BODY void BestFiles::save(double score, std::int64_t step, const StateDict& weights,
                                      const SafetensorsMetadata& metadata, bool is_last) {
  lock_->renew();
  saving_ = score;
  if (slot_.session().awaits_first_checkpoint) marked_ = true;
  slot_.start(weights, is_last, [this, score, step, metadata](const StateDict& tensors) {
    write({score, step}, tensors, metadata);
  });
  if (!slot_.defers(is_last) && !slot_.is_held()) join();
}

TENTER_COLD_BODY void BestFiles::write(Entry entry, const StateDict& weights, SafetensorsMetadata metadata) {
  fault_ = finite_.fault_in(weights);
  if (fault_) return;
  if (slot_.session().awaits_first_checkpoint && !file_exists(marker())) write_atomically(marker(), "");
  const auto is_replaced = [&](const Entry& old) { return keep_ == 1 || old.step == entry.step; };
  const auto replaced = std::find_if(entries_.begin(), entries_.end(), is_replaced);
  entry.has_plain_name = replaced != entries_.end() ? replaced->has_plain_name : entries_.empty();
  metadata["metric"] = metric_;
  metadata["score"] = fmt::format("{}", entry.score);
  metadata["step"] = fmt::format("{}", entry.step);
  write_tensors(path_of(entry), weights, with_format(std::move(metadata)));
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
    const Entry renamed{entry.score, entry.step, rank == 0};
    if (file_exists(path_of(entry))) move_file(path_of(entry), path_of(renamed));
    entry = renamed;
  }
  for (; entries_.size() > keep_; entries_.pop_back()) remove_file(path_of(entries_.back()));
}

TENTER_COLD_BODY void BestFiles::join(Patience patience) {
  if (slot_.join(patience) && fault_) log_->warn("not saving '{}': '{}' is not finite", path_, *fault_);
}

TENTER_COLD_BODY void BestFiles::close() {
  const auto held_until_written = std::move(lock_);
  join(Patience::closing);
  if (marked_) unmark();
  slot_.close();
}

}  // namespace tenter::detail

#endif
