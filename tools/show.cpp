// `tenter show`: the tensors of a checkpoint or a weights file, and whether the file is sound.
#include <nlohmann/json.hpp>
#include <span>
#include <tenter/io/checkpoint.hpp>

#include "commands.hpp"
#include "run.hpp"
#include "text.hpp"

namespace tool {
namespace {

/// The types and sizes as they are stored, which the reader does not tell. That has checked the header by now.
nlohmann::json stored_header(const std::string& path) {
  const tenter::detail::File file(path, tenter::detail::OpenMode::read);
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > file.size()) throw tenter::ValueError("'{}' is an index; show the files that it lists", path);
  std::string text(length, ' ');
  file.read(sizeof(length), std::as_writable_bytes(std::span(text)));
  return nlohmann::json::parse(text);
}

std::string owner_of(const tenter::Entry& entry) {
  using tenter::Owner;
  if (entry.owner == Owner::model) return "model";
  if (entry.owner == Owner::hyperparameter) return "hyperparameters";
  const bool is_of_hook = entry.owner == Owner::piece || entry.owner == Owner::period || entry.owner == Owner::verdict;
  return is_of_hook && !entry.piece.empty() ? entry.piece : "engine";
}

std::string kind_of(const tenter::Entry& entry) {
  constexpr const char* kinds[] = {"state", "weight", "generator", "setting", "identity"};
  return kinds[static_cast<int>(entry.kind)];
}

class Listing {
 public:
  Listing(const std::string& path, bool lists_all)
      : path_(path), file_(tenter::detail::open_tensors(path)), header_(stored_header(path)), lists_all_(lists_all) {
    if (is_checkpoint()) {
      tenter::detail::verify_checkpoint(file_, path);
      entries_ = tenter::detail::list_entries(file_);
    }
    for (const std::string& name : file_.names()) add(name);
  }

  void print() const {
    std::string what = "weights";
    if (is_checkpoint()) {
      what = fmt::format("a checkpoint of step {}, in format {}", file_.read("tenter/step").scalar(),
                         file_.metadata().at("tenter.checkpoint"));
    }
    say(fmt::format("{}: {}, with {} tensors in {}", path_, what, file_.names().size(), format_bytes(bytes_)));
    for (const auto& [key, value] : file_.metadata()) {
      if (lists_all_ || !key.starts_with("tenter.")) say(fmt::format("  {} = {}", key, value));
    }
    std::vector<Row> rows = rows_;
    for (const auto& [owner, group] : groups_) {
      rows.push_back({fmt::format("({} more)", group.tensors), "", "", format_bytes(group.bytes), owner});
    }
    for (Row& row : rows) row.resize(is_checkpoint() ? 6 : 4);
    fmt::print("{}", format_table(std::move(rows)));
  }

  /// Returns whether the file is sound.
  bool print_verdict() const {
    if (!not_finite_.empty()) {
      say(fmt::format("not sound: NaN or infinity in {}", format_names(not_finite_, 5)));
      return false;
    }
    say(fmt::format("sound: {}, and every weight{} is finite",
                    is_checkpoint() ? "the checksum matches" : "the layout holds (it has no checksum)",
                    has_unread_ ? " of a type that tenter reads" : ""));
    return true;
  }

 private:
  struct Group {
    int tensors = 0;
    std::uint64_t bytes = 0;
  };

  bool is_checkpoint() const { return tenter::detail::is_checkpoint(file_); }

  void add(const std::string& name) {
    const nlohmann::json& stored = header_.at(name);
    const nlohmann::json& offsets = stored.at("data_offsets");
    const std::uint64_t bytes = offsets.at(1).get<std::uint64_t>() - offsets.at(0).get<std::uint64_t>();
    bytes_ += bytes;
    const auto found = entries_.find(name);
    const tenter::Entry* entry = found != entries_.end() ? &found->second : nullptr;
    const std::string owner = entry                                 ? owner_of(*entry)
                              : name.starts_with("tenter/workers/") ? "other workers"
                                                                    : "engine";
    if (!is_checkpoint() || (entry && entry->kind == tenter::EntryKind::weight)) check_numbers(name);
    if (is_checkpoint() && !lists_all_ && !(entry && entry->is_of_model())) {
      ++groups_[owner].tensors;
      groups_[owner].bytes += bytes;
      return;
    }
    rows_.push_back({name, stored.at("dtype").get<std::string>(), stored.at("shape").dump(), format_bytes(bytes), owner,
                     entry ? kind_of(*entry) : ""});
  }

  void check_numbers(const std::string& name) {
    try {
      if (!tenter::all_finite(tenter::detail::read_lazily(file_, name))) not_finite_.push_back(name);
    } catch (const tenter::ValueError&) {
      has_unread_ = true;
    }
  }

  std::string path_;
  tenter::SafetensorsReader file_;
  nlohmann::json header_;
  bool lists_all_;
  tenter::Entries entries_;
  std::vector<Row> rows_{{"tensor", "type", "shape", "size", "owner", "kind"}};
  std::map<std::string, Group> groups_;
  std::vector<std::string> not_finite_;
  std::uint64_t bytes_ = 0;
  bool has_unread_ = false;
};

}  // namespace

int show(const std::string& path, bool all) {
  try {
    const Listing listing(file_or_newest_checkpoint(path), all);
    listing.print();
    return listing.print_verdict() ? 0 : 1;
  } catch (const tenter::DataLossError& error) {
    say(fmt::format("not sound: {}", error.what()));
    return 1;
  }
}

}  // namespace tool
