// The bodies of os/file_system.hpp on Windows.
#pragma once

#include "tenter/os/file_system.hpp"

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include <cerrno>
#include <cstring>

#include "tenter/os/path.hpp"
#include "tenter/os/windows/api.hpp"

namespace tenter::detail {
namespace win32 {

/// Only the low 32 bits of a handle count, so it fits a descriptor.
inline Handle handle_of(int file) { return reinterpret_cast<Handle>(static_cast<std::intptr_t>(file)); }

/// The last error as `-errno` or, where there is no such value, counted down from `-first_system_error`.
TENTER_COLD inline int failure() {
  constexpr struct {
    Dword error;
    int meaning;
  } meanings[] = {{error_file_not_found, ENOENT},     {error_path_not_found, ENOENT},
                  {error_invalid_drive, ENOENT},      {error_file_exists, EEXIST},
                  {error_already_exists, EEXIST},     {error_access_denied, EACCES},
                  {error_write_protect, EROFS},       {error_disk_full, ENOSPC},
                  {error_handle_disk_full, ENOSPC},   {error_disk_quota_exceeded, ENOSPC},
                  {error_sharing_violation, ETXTBSY}, {error_lock_violation, ETXTBSY},
                  {error_user_mapped_file, ETXTBSY},  {error_directory, ENOTDIR},
                  {error_dir_not_empty, ENOTEMPTY},   {error_filename_exced_range, ENAMETOOLONG},
                  {error_invalid_name, ENAMETOOLONG}, {error_file_too_large, EFBIG},
                  {error_invalid_function, EINVAL},   {error_invalid_parameter, EINVAL},
                  {error_not_supported, EINVAL}};
  const Dword error = kernel32().last_error();
  for (const auto& each : meanings) {
    if (each.error == error) return -each.meaning;
  }
  return -first_system_error - static_cast<int>(error & 0xFFFFU);
}

inline int result_of(Bool has_succeeded) { return has_succeeded != 0 ? 0 : failure(); }

/// Others may read, write, rename and remove the file meanwhile, as on other systems. No child inherits the handle.
inline int open_shared(const wchar_t* path, Dword access, Dword disposition, Dword flags) {
  const Handle file = kernel32().create_file(path, access, file_share_read | file_share_write | file_share_delete,
                                             nullptr, disposition, flags, nullptr);
  return file == handle_of(-1) ? failure() : static_cast<int>(reinterpret_cast<std::intptr_t>(file));
}

/// With no access asked for, even a file that another program keeps to itself can be opened. The sinks do this for
/// each flush, so a path of ordinary length costs no allocation.
inline int open_to_inspect(const std::string& path) {
  constexpr int room = 260;
  wchar_t given[room];
  wchar_t full[room];
  const bool is_short = kernel32().multi_byte_to_wide_char(cp_utf8, 0, path.c_str(), -1, given, room) > 0 &&
                        kernel32().get_full_path_name(given, room, full, nullptr) < Dword{room};
  if (is_short) return open_shared(given, 0, open_existing, file_flag_backup_semantics);
  return open_shared(long_path(path).c_str(), 0, open_existing, file_flag_backup_semantics);
}

inline bool is_folder(const std::wstring& path) {
  const Dword attributes = kernel32().get_file_attributes(path.c_str());
  return attributes != invalid_file_attributes && (attributes & file_attribute_directory) != 0;
}

inline int status_of(int file, FileStatus& status) {
  ByHandleFileInformation found{};
  if (kernel32().get_file_information(handle_of(file), &found) == 0) return failure();
  status = {std::uint64_t{found.size_high} << 32U | found.size_low, found.volume,
            std::uint64_t{found.index_high} << 32U | found.index_low,
            (found.attributes & file_attribute_directory) != 0};
  return 0;
}

inline bool is_folder(int file) {
  FileStatus status;
  return status_of(file, status) == 0 && status.is_folder;
}

/// A lock keeps others from reading its bytes, so it is on one far beyond the end of the file.
inline constexpr std::uint64_t locked_byte = 1U << 30U;

/// Replaces a file that is open elsewhere, if its readers allow that. It needs NTFS and Windows 10.
TENTER_COLD inline int replace_open_file(const std::wstring& from, const std::wstring& to) {
  const int file = open_shared(from.c_str(), delete_access, open_existing,
                               file_flag_backup_semantics | file_flag_open_reparse_point);
  if (file < 0) return file;
  const auto name_bytes = static_cast<Dword>(to.size() * sizeof(wchar_t));
  const FileRenameInfo start{
      file_rename_flag_replace_if_exists | file_rename_flag_posix_semantics, nullptr, name_bytes, {}};
  std::vector<char> request(sizeof start + name_bytes);
  std::memcpy(request.data(), &start, offsetof(FileRenameInfo, name));
  std::memcpy(request.data() + offsetof(FileRenameInfo, name), to.data(), name_bytes);
  const Bool is_replaced = kernel32().set_file_information(handle_of(file), file_rename_info_ex, request.data(),
                                                           static_cast<Dword>(request.size()));
  kernel32().close_handle(handle_of(file));
  if (is_replaced != 0) return 0;
  // Windows denies access alike to a file that is open, one that is read-only, one that is missing, and a folder.
  const Dword attributes = kernel32().get_file_attributes(to.c_str());
  if (attributes == invalid_file_attributes) return -EACCES;
  if ((attributes & file_attribute_directory) != 0) return -EISDIR;
  return (attributes & file_attribute_readonly) != 0 ? -EACCES : -ETXTBSY;
}

}  // namespace win32

TENTER_COLD_BODY int FileSystem::open(const std::string& path, OpenMode mode) {
  using namespace win32;
  if (!windows_allows(path)) return -EILSEQ;
  constexpr Dword access[] = {generic_read, generic_write, generic_read | generic_write, generic_read | generic_write};
  constexpr Dword disposition[] = {open_existing, create_always, open_always, create_new};
  const std::wstring name = long_path(path);
  const int file = open_shared(name.c_str(), access[static_cast<int>(mode)], disposition[static_cast<int>(mode)], 0);
  if (file >= 0 || !is_folder(name)) return file;
  if (mode != OpenMode::read) return mode == OpenMode::create ? -EEXIST : -EISDIR;
  // A folder is opened to be synced, and only a handle that may write can be.
  const int folder = open_shared(name.c_str(), generic_read | generic_write, open_existing, file_flag_backup_semantics);
  return folder >= 0 ? folder : open_shared(name.c_str(), generic_read, open_existing, file_flag_backup_semantics);
}

TENTER_COLD_BODY int FileSystem::close(int file) {
  using namespace win32;
  // Outright, since Windows may take its time to unlock a closed file.
  Overlapped place(locked_byte);
  kernel32().unlock_file(handle_of(file), 0, 1, 0, &place);
  return result_of(kernel32().close_handle(handle_of(file)));
}

TENTER_BODY int FileSystem::read(int file, std::uint64_t offset, std::span<std::byte> bytes) {
  using namespace win32;
  Overlapped place(offset);
  Dword count = 0;
  const auto size = static_cast<Dword>(transfer_size(bytes.size()));
  if (kernel32().read_file(handle_of(file), bytes.data(), size, &count, &place) != 0) return static_cast<int>(count);
  if (kernel32().last_error() == error_handle_eof) return 0;
  const int result = failure();
  return is_folder(file) ? -EISDIR : result;
}

TENTER_BODY int FileSystem::write(int file, std::uint64_t offset, std::span<const std::byte> bytes) {
  using namespace win32;
  Overlapped place(offset);
  Dword count = 0;
  const auto size = static_cast<Dword>(transfer_size(bytes.size()));
  if (kernel32().write_file(handle_of(file), bytes.data(), size, &count, &place) == 0) return failure();
  return static_cast<int>(count);
}

TENTER_BODY int FileSystem::sync(int file) {
  using namespace win32;
  const int result = result_of(kernel32().flush_file_buffers(handle_of(file)));
  // Not every file system flushes a folder. A rename does not depend on it, since it writes through.
  return result == -EACCES && is_folder(file) ? -EINVAL : result;
}

TENTER_BODY int FileSystem::truncate(int file, std::uint64_t size) {
  using namespace win32;
  return result_of(kernel32().set_file_information(handle_of(file), file_end_of_file_info, &size, sizeof size));
}

TENTER_COLD_BODY int FileSystem::lock(int file) {
  using namespace win32;
  Overlapped place(locked_byte);
  const int result = result_of(
      kernel32().lock_file(handle_of(file), lockfile_exclusive_lock | lockfile_fail_immediately, 0, 1, 0, &place));
  return result == -ETXTBSY ? -EWOULDBLOCK : result;
}

TENTER_BODY int FileSystem::inspect(int file, FileStatus& status) { return win32::status_of(file, status); }

TENTER_BODY int FileSystem::inspect_path(const std::string& path, FileStatus& status) {
  using namespace win32;
  if (!windows_allows(path)) return -EILSEQ;
  const int file = open_to_inspect(path);
  if (file < 0) return file;
  const int result = status_of(file, status);
  kernel32().close_handle(handle_of(file));
  return result;
}

TENTER_COLD_BODY int FileSystem::list(const std::string& folder, std::vector<std::string>& names) {
  using namespace win32;
  if (!windows_allows(folder)) return -EILSEQ;
  FindData entry{};
  const Handle listing = kernel32().find_first_file(long_path(folder + '/').append(L"*").c_str(), &entry);
  if (listing == handle_of(-1)) return failure();
  names.clear();
  do {
    std::string name = to_utf8(entry.name);
    if (name != "." && name != "..") names.push_back(std::move(name));
  } while (kernel32().find_next_file(listing, &entry) != 0);
  const int result = kernel32().last_error() == error_no_more_files ? 0 : failure();
  kernel32().find_close(listing);
  return result;
}

TENTER_BODY int FileSystem::make_folder(const std::string& path) {
  using namespace win32;
  if (!windows_allows(path)) return -EILSEQ;
  const std::wstring name = long_path(path);
  return result_of(kernel32().create_directory(name.c_str(), nullptr));
}

TENTER_BODY int FileSystem::rename(const std::string& from, const std::string& to) {
  using namespace win32;
  if (!windows_allows(from) || !windows_allows(to)) return -EILSEQ;
  const std::wstring old_name = long_path(from);
  const std::wstring new_name = long_path(to);
  const int result = result_of(
      kernel32().move_file(old_name.c_str(), new_name.c_str(), movefile_replace_existing | movefile_write_through));
  return result == -EACCES ? replace_open_file(old_name, new_name) : result;
}

TENTER_BODY int FileSystem::remove(const std::string& path) {
  using namespace win32;
  if (!windows_allows(path)) return -EILSEQ;
  const std::wstring name = long_path(path);
  return result_of(is_folder(name) ? kernel32().remove_directory(name.c_str()) : kernel32().delete_file(name.c_str()));
}

TENTER_BODY void FileSystem::pause(int milliseconds) {
  win32::kernel32().sleep(static_cast<win32::Dword>(milliseconds));
}

}  // namespace tenter::detail

#endif
