// Reads and writes safetensors files: named tensors, with a little text beside them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/state.hpp"
#include "tenter/os/file.hpp"
#include "tenter/os/process.hpp"

namespace tenter {

using SafetensorsMetadata = std::map<std::string, std::string, std::less<>>;

/// Streams the tensors from where they are, creating the folder if need be. `path` is replaced whole or not at all.
void write_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                       const SafetensorsMetadata& metadata = {});

struct SafetensorsReaderOptions {
  /// A longer header is refused unread.
  /// Checkpoints and `load_weights` may use the format's 100 MB.
  std::uint64_t max_header_bytes = std::uint64_t{16} << 20U;
  /// The most memory that one call may hand out, after widening.
  std::uint64_t max_tensor_bytes = detail::memory_size();
};

class SafetensorsReader;

namespace detail {

/// The format's own limit.
inline constexpr std::uint64_t largest_header = 100'000'000;
struct SafetensorsHeader;

/// If `checksum_name` is not empty, the file ends in a tensor of that name: the CRC-32C of every byte before it.
void write_tensors(const std::string& path, const StateDict& tensors, const SafetensorsMetadata& metadata,
                   std::string_view checksum_name = {});
/// Adds "format": "pt", unless there is a format. Some versions of transformers load no weights without it.
inline SafetensorsMetadata with_format(SafetensorsMetadata metadata) {
  metadata.emplace("format", "pt");
  return metadata;
}
/// Half precision and small integers stay that narrow, until their elements are asked for.
Tensor read_lazily(const SafetensorsReader& file, std::string_view name);
/// The same, but a tensor of over 1 kB stays in the file, which it keeps open, until its elements are asked for.
Tensor read_on_demand(const std::shared_ptr<const SafetensorsReader>& file, std::string_view name);

}  // namespace detail

/// Checks the whole layout when it opens, and reads tensors on demand. A malformed file is a `DataLossError`.
/// F16 and BF16 are read as float32, and integers other than U8 as int64.
///
/// C64, floats of 8 bits or fewer, and more than six axes are a `ValueError` for that tensor alone.
///
/// `path` may also be the index of several such files, as in "model.safetensors.index.json", or a folder that holds
/// that or "model.safetensors".
class SafetensorsReader {
 public:
  using Options = SafetensorsReaderOptions;

  explicit SafetensorsReader(const std::filesystem::path& path, const Options& options = {});

  const SafetensorsMetadata& metadata() const;
  bool contains(std::string_view name) const;
  /// Sorted.
  std::vector<std::string> names() const;
  Tensor read(std::string_view name) const;
  StateDict read_all() const;

 private:
  friend Tensor detail::read_lazily(const SafetensorsReader& file, std::string_view name);
  friend Tensor detail::read_on_demand(const std::shared_ptr<const SafetensorsReader>& file, std::string_view name);

  void read_header(std::uint64_t limit);
  void read_index(const Options& options);
  Tensor read(std::string_view name, bool lazily) const;
  detail::File reopen() const;
  void check_memory(double bytes) const;

  /// A shard's is closed between reads, since there may be more shards than a process can have open files.
  detail::File file_;
  /// As the header was read.
  std::uint64_t file_size_ = 0;
  std::uint64_t max_tensor_bytes_;
  std::uint64_t data_start_ = 0;
  std::shared_ptr<const detail::SafetensorsHeader> header_;
  /// For an index: the file of each tensor.
  std::map<std::string, std::shared_ptr<const SafetensorsReader>, std::less<>> shards_;
};

StateDict read_safetensors(const std::filesystem::path& path, const SafetensorsReaderOptions& options = {});

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <span>

#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/io/atomic_file.hpp"
#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/lfs_pointer.hpp"
#include "tenter/io/detail/safetensors_header.hpp"
#include "tenter/io/detail/shard_index.hpp"
#include "tenter/io/text_formats.hpp"

namespace tenter {
namespace detail {

/// Small enough to be still in the cache when it is used a second time.
inline constexpr std::size_t checksum_block = std::size_t{256} << 10U;
/// Widest elements first, so that every tensor is aligned in the file.
inline constexpr std::uint64_t bits_in_file_order[] = {64, 32, 16, 8};

TENTER_COLD inline std::string json_quoted(std::string_view text) {
  if (mended_utf8(text) != text) throw ValueError("cannot store '{}': it is not valid UTF-8", excerpt(text));
  std::string quoted;
  append_json_string(quoted, text);
  return quoted;
}

TENTER_COLD inline void append_entry(std::string& header, std::string_view name, const Tensor& tensor,
                                     std::uint64_t& offset) {
  if (name == metadata_key) throw ValueError("a tensor cannot be named '{}'", name);
  if (!tensor.has_value()) throw ValueError("cannot store '{}': the tensor has no value", name);
  std::string shape;
  for (const auto size : tensor.shape()) append_integer(shape += shape.empty() ? "" : ",", size);
  const StoredType& type = stored_type_of(tensor);
  const std::uint64_t begin = std::exchange(offset, offset + static_cast<std::uint64_t>(tensor.size()) * type.bits / 8);
  header += fmt::format(R"({}{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", header.size() > 1 ? "," : "",
                        json_quoted(name), type.name, shape, begin, offset);
}

TENTER_COLD inline std::string header_text(const StateDict& tensors, const SafetensorsMetadata& metadata,
                                           std::string_view checksum_name) {
  std::string header = "{";
  for (const auto& [key, value] : metadata) {
    header +=
        fmt::format("{}{}:{}", header.size() > 1 ? "," : R"("__metadata__":{)", json_quoted(key), json_quoted(value));
  }
  if (!metadata.empty()) header += '}';
  std::uint64_t offset = 0;
  for (const std::uint64_t bits : bits_in_file_order) {
    for (const auto& [name, tensor] : tensors) {
      if (stored_type_of(tensor).bits == bits) append_entry(header, name, tensor, offset);
    }
  }
  if (!checksum_name.empty()) append_entry(header, checksum_name, Tensor(DType::uint8, {4}), offset);
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  if (header.size() > largest_header) {
    throw ValueError("the names take {} bytes, and the format allows {}", header.size(), largest_header);
  }
  return header;
}

TENTER_COLD_BODY void write_tensors(const std::string& path, const StateDict& tensors,
                                    const SafetensorsMetadata& metadata, std::string_view checksum_name) {
  const std::string header = header_text(tensors, metadata, checksum_name);
  const std::uint64_t length = header.size();
  rewrite_if_lost([&] {
    AtomicFile file(path);
    std::uint32_t checksum = 0;
    const auto write = [&](std::span<const std::byte> rest) {
      if (checksum_name.empty()) return file.write(rest);
      while (!rest.empty()) {
        const auto block = rest.first(std::min(rest.size(), checksum_block));
        checksum = crc32c(block, checksum);
        file.write(block);
        rest = rest.subspan(block.size());
      }
    };
    write(std::as_bytes(std::span(&length, 1)));
    write(std::as_bytes(std::span(header)));
    for (const std::uint64_t bits : bits_in_file_order) {
      for (const auto& [name, tensor] : tensors) {
        if (stored_type_of(tensor).bits == bits) for_each_piece(tensor, write);
      }
    }
    if (!checksum_name.empty()) file.write(std::as_bytes(std::span(&checksum, 1)));
    file.commit();
  });
}

/// As a double, which a sum cannot overflow.
inline double memory_for(const StoredTensor& stored, bool lazily) {
  if (!stored.type->dtype) return 0;
  const std::uint64_t growth = lazily ? 1 : 8 * element_size(*stored.type->dtype) / stored.type->bits;
  return static_cast<double>(stored.end() - stored.begin()) * static_cast<double>(growth);
}

TENTER_COLD inline Tensor load_tensor(const File& file, std::uint64_t data_start, const StoredTensor& stored,
                                      bool lazily) {
  if (!stored.type->dtype) throw ValueError("the dtype {} is not supported", stored.type->name);
  Shape shape;
  for (const std::uint64_t size : *stored.shape) shape.push_back(static_cast<std::int64_t>(size));
  const StoredType& type = lazily && stored.type->is_narrow() ? *stored.type : stored_type_of(*stored.type->dtype);
  Tensor tensor = room_for_stored_form(type, shape);
  const std::span<std::byte> bytes = tensor.mutable_bytes();
  const std::uint64_t length = stored.end() - stored.begin();
  if (file.read(data_start + stored.begin(), bytes.first(length)) < length) {
    throw DataLossError("'{}' was truncated while it was read", file.path());
  }
  if (type.is_narrow()) return from_stored_form(type, shape, std::move(tensor));
  if (stored.type->widen) stored.type->widen(bytes.data(), bytes.data(), static_cast<std::size_t>(tensor.size()));
  return tensor;
}

/// A folder stands for the model in it.
TENTER_COLD inline std::string model_file(const std::string& path) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (!path.ends_with(".safetensors") && file_exists(path_in(path, name))) return path_in(path, name);
  }
  return path;
}

TENTER_COLD_BODY Tensor read_lazily(const SafetensorsReader& file, std::string_view name) {
  return file.read(name, true);
}

class FileElements final : public ElementsInPieces {
 public:
  FileElements(const StoredType& type, const Shape& shape, std::shared_ptr<const File> file, std::uint64_t start)
      : ElementsInPieces(type, shape), file_(std::move(file)), start_(start) {}
  bool is_in_file() const override { return true; }

 private:
  void read(std::size_t offset, std::span<std::byte> piece) const override {
    if (file_->read(start_ + offset, piece) < piece.size())
      throw DataLossError("'{}' was truncated while it was read", file_->path());
  }

  std::shared_ptr<const File> file_;
  std::uint64_t start_;
};

TENTER_COLD_BODY Tensor read_on_demand(const std::shared_ptr<const SafetensorsReader>& file, std::string_view name) {
  if (!file->shards_.empty()) return read_lazily(*file, name);
  const StoredTensor& stored = file->header_->tensors.find(name)->second;
  const bool is_verbatim = stored.type->dtype && (stored.type->is_narrow() || !stored.type->widen);
  if (!is_verbatim || stored.end() - stored.begin() <= 1024) return read_lazily(*file, name);
  Shape shape;
  for (const std::uint64_t size : *stored.shape) shape.push_back(static_cast<std::int64_t>(size));
  return lazy_tensor(std::make_unique<FileElements>(
      *stored.type, shape, std::shared_ptr<const File>(file, &file->file_), file->data_start_ + stored.begin()));
}

/// What `torch.save` writes: a zip archive, or before PyTorch 1.6 a pickle.
TENTER_COLD inline bool is_pytorch_file(const File& file) {
  std::string start(4, '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start == "PK\x03\x04" || start == "\x80\x02\x8a\x0a";
}

}  // namespace detail

TENTER_ENTRY_BODY void write_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                                         const SafetensorsMetadata& metadata) {
  detail::write_tensors(detail::path_text(path), tensors, metadata);
}

TENTER_ENTRY_BODY SafetensorsReader::SafetensorsReader(const std::filesystem::path& path, const Options& options)
    : file_(detail::model_file(detail::path_text(path)), detail::OpenMode::read),
      max_tensor_bytes_(options.max_tensor_bytes) {
  detail::refuse_lfs_pointer(file_);
  if (file_.path().ends_with(".json")) {
    read_index(options);
    return;
  }
  try {
    read_header(std::min(options.max_header_bytes, detail::largest_header));
  } catch (const DataLossError& error) {
    if (detail::is_pytorch_file(file_)) {
      throw ValueError(
          "'{}' is in PyTorch's own format, and tenter reads safetensors; in Python, write its state_dict with "
          "safetensors.torch.save_file",
          file_.path());
    }
    throw DataLossError("'{}' is not a sound safetensors file: {}", file_.path(), error.what());
  }
}

TENTER_BODY const SafetensorsMetadata& SafetensorsReader::metadata() const { return header_->metadata; }

TENTER_ENTRY_BODY bool SafetensorsReader::contains(std::string_view name) const {
  return header_->tensors.contains(name);
}

TENTER_ENTRY_BODY std::vector<std::string> SafetensorsReader::names() const {
  std::vector<std::string> names;
  names.reserve(header_->tensors.size());
  for (const auto& [name, stored] : header_->tensors) names.push_back(name);
  return names;
}

TENTER_ENTRY_BODY Tensor SafetensorsReader::read(std::string_view name) const { return read(name, false); }

TENTER_COLD_BODY Tensor SafetensorsReader::read(std::string_view name, bool lazily) const {
  if (const auto shard = shards_.find(name); shard != shards_.end()) return shard->second->read(name, lazily);
  const auto found = header_->tensors.find(name);
  if (found == header_->tensors.end()) throw NotFoundError("'{}' has no tensor '{}'", file_.path(), name);
  check_memory(detail::memory_for(found->second, lazily));
  const detail::File shard = file_.is_open() ? detail::File() : reopen();
  try {
    return detail::load_tensor(shard.is_open() ? shard : file_, data_start_, found->second, lazily);
  } catch (const ValueError& error) {
    throw ValueError("cannot read '{}' from '{}': {}", detail::excerpt(name), file_.path(), error.what());
  }
}

TENTER_COLD_BODY detail::File SafetensorsReader::reopen() const {
  detail::File file(file_.path(), detail::OpenMode::read);
  // Not by its inode, since some file systems number their files anew.
  if (file.size() == file_size_) return file;
  throw DataLossError("'{}' was replaced while it was read", file_.path());
}

TENTER_ENTRY_BODY StateDict SafetensorsReader::read_all() const {
  double bytes = 0;
  for (const auto& [name, stored] : header_->tensors) bytes += detail::memory_for(stored, false);
  check_memory(bytes);
  StateDict tensors;
  for (const auto& [name, stored] : header_->tensors) tensors[name] = read(name);
  return tensors;
}

TENTER_COLD_BODY void SafetensorsReader::read_header(std::uint64_t limit) {
  file_size_ = file_.size();
  const std::uint64_t size = file_size_;
  std::uint64_t length = 0;
  if (file_.read(0, std::as_writable_bytes(std::span(&length, 1))) < sizeof(length) || size < sizeof(length)) {
    throw DataLossError("it is truncated: it has only {} bytes", size);
  }
  if (length > size - sizeof(length)) {
    throw DataLossError("it is truncated or of another format: it has {} bytes, and a header of {}", size, length);
  }
  if (length > limit) {
    throw DataLossError("its header has {} bytes, over the limit of {}{}", length, limit,
                        length <= detail::largest_header ? "; to read it, raise max_header_bytes" : "");
  }
  std::string text(length, '\0');
  file_.read(sizeof(length), std::as_writable_bytes(std::span(text)));
  data_start_ = sizeof(length) + length;
  header_ = std::make_shared<detail::SafetensorsHeader>(detail::parse_safetensors_header(text, size - data_start_));
}

TENTER_COLD_BODY void SafetensorsReader::read_index(const Options& options) {
  detail::ShardIndex index;
  try {
    if (file_.size() > options.max_header_bytes) {
      throw DataLossError("it has {} bytes; to read it, raise max_header_bytes", file_.size());
    }
    std::string text(file_.size(), '\0');
    file_.read(0, std::as_writable_bytes(std::span(text)));
    index = detail::parse_shard_index(text);
  } catch (const DataLossError& error) {
    throw DataLossError("'{}' is not a sound index of safetensors files: {}", file_.path(), error.what());
  }
  auto header = std::make_shared<detail::SafetensorsHeader>();
  header->metadata = std::move(index.metadata);
  decltype(shards_) opened;
  for (const auto& [name, file] : index.files) {
    auto& shard = opened[file];
    if (!shard) {
      const std::string path = detail::path_in(detail::folder_of(file_.path()), file);
      if (!detail::file_exists(path)) throw NotFoundError("'{}' lists '{}', which is missing", file_.path(), path);
      const auto reader = std::make_shared<SafetensorsReader>(detail::path_from(path), options);
      reader->file_.close();
      shard = reader;
      header->metadata.insert(shard->metadata().begin(), shard->metadata().end());
    }
    if (!shard->contains(name)) {
      throw DataLossError("'{}' puts '{}' in '{}', which has no such tensor", file_.path(), detail::excerpt(name),
                          file);
    }
    header->tensors[name] = shard->header_->tensors.find(name)->second;
    shards_[name] = shard;
  }
  header_ = std::move(header);
}

TENTER_COLD_BODY void SafetensorsReader::check_memory(double bytes) const {
  if (bytes <= static_cast<double>(max_tensor_bytes_)) return;
  throw ValueError("reading '{}' would take {:.0f} bytes, over the limit of {}{}", file_.path(), bytes,
                   max_tensor_bytes_, max_tensor_bytes_ == detail::memory_size() ? " (this machine's memory)" : "");
}

TENTER_ENTRY_BODY StateDict read_safetensors(const std::filesystem::path& path,
                                             const SafetensorsReaderOptions& options) {
  return SafetensorsReader(path, options).read_all();
}

}  // namespace tenter

#endif
