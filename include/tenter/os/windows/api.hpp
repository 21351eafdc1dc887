// The parts of the Win32 API that tenter calls, without <windows.h> and its thousands of macros.
//
// The functions are looked up by name, so that no declaration here can clash with that header's where a program
// includes it too. tests/windows/with_windows_h.cpp compares the numbers and the layouts with it.
#pragma once

#ifdef _WIN32

#include <cstdint>
#include <string>
#include <string_view>

// These are spelt with exactly the types of <windows.h>.
struct HINSTANCE__;
#ifdef _WIN64
using TenterWin32Procedure = long long(__stdcall*)();
#else
using TenterWin32Procedure = int(__stdcall*)();
#endif
extern "C" __declspec(dllimport) HINSTANCE__* __stdcall GetModuleHandleW(const wchar_t*);
extern "C" __declspec(dllimport) TenterWin32Procedure __stdcall GetProcAddress(HINSTANCE__*, const char*);

namespace tenter::detail::win32 {

using Handle = void*;
using Dword = std::uint32_t;
using Bool = int;

// Each is the constant of the same name in capitals.
inline constexpr Dword generic_read = 0x80000000, generic_write = 0x40000000, synchronize = 0x100000;
inline constexpr Dword file_share_read = 1, file_share_write = 2, file_share_delete = 4;
inline constexpr Dword create_new = 1, create_always = 2, open_existing = 3, open_always = 4;
inline constexpr Dword file_attribute_readonly = 1, file_attribute_directory = 0x10;
inline constexpr Dword invalid_file_attributes = 0xFFFFFFFF;
inline constexpr Dword file_flag_backup_semantics = 0x2000000, file_flag_open_reparse_point = 0x200000;
inline constexpr Dword movefile_replace_existing = 1, movefile_write_through = 8;
inline constexpr Dword file_rename_flag_replace_if_exists = 1, file_rename_flag_posix_semantics = 2;
inline constexpr Dword lockfile_fail_immediately = 1, lockfile_exclusive_lock = 2;
inline constexpr Dword enable_processed_output = 1, enable_virtual_terminal_processing = 4;
inline constexpr Dword ctrl_c_event = 0, ctrl_break_event = 1, ctrl_logoff_event = 5;
inline constexpr Dword wait_timeout = 258, cp_utf8 = 65001, status_control_c_exit = 0xC000013A;
inline constexpr Dword error_invalid_function = 1, error_file_not_found = 2, error_path_not_found = 3,
                       error_access_denied = 5, error_invalid_drive = 15, error_no_more_files = 18,
                       error_write_protect = 19, error_sharing_violation = 32, error_lock_violation = 33,
                       error_handle_eof = 38, error_handle_disk_full = 39, error_not_supported = 50,
                       error_file_exists = 80, error_invalid_parameter = 87, error_disk_full = 112,
                       error_invalid_name = 123, error_dir_not_empty = 145, error_already_exists = 183,
                       error_filename_exced_range = 206, error_file_too_large = 223, error_directory = 267,
                       error_user_mapped_file = 1224, error_disk_quota_exceeded = 1295;
/// DELETE, and two values of FILE_INFO_BY_HANDLE_CLASS.
inline constexpr Dword delete_access = 0x10000, file_end_of_file_info = 6, file_rename_info_ex = 22;

struct Overlapped {
  explicit Overlapped(std::uint64_t position)
      : offset(static_cast<Dword>(position)), offset_high(static_cast<Dword>(position >> 32U)) {}
  std::uintptr_t internal[2] = {};
  Dword offset, offset_high;
  Handle event = nullptr;
};
struct ByHandleFileInformation {
  Dword attributes, times[6], volume, size_high, size_low, links, index_high, index_low;
};
struct FindData {
  Dword unused[11];
  wchar_t name[260], short_name[14];
};
struct FileRenameInfo {
  Dword flags;
  Handle root;
  Dword name_bytes;
  wchar_t name[1];
};
struct ConsoleScreenBufferInfo {
  std::int16_t unused[5], left, top, right, bottom, largest[2];
};
struct MemoryStatus {
  Dword length = sizeof(MemoryStatus), load = 0;
  std::uint64_t physical = 0, free_physical = 0, commit_limit = 0, unused[4] = {};
};
struct ProcessMemoryCounters {
  Dword length, page_faults;
  std::size_t peak_working_set, working_set, unused[6];
};

/// A function of a library that is loaded already.
template <class Result, class... Parameters>
class Function {
 public:
  explicit Function(const char* name, const wchar_t* library = L"kernel32.dll") {
    if (HINSTANCE__* const loaded = ::GetModuleHandleW(library)) {
      address_ = reinterpret_cast<Address>(reinterpret_cast<void (*)()>(::GetProcAddress(loaded, name)));
    }
  }
  bool exists() const { return address_ != nullptr; }
  Result operator()(Parameters... arguments) const { return address_(arguments...); }

 private:
  using Address = Result(__stdcall*)(Parameters...);
  Address address_ = nullptr;
};

/// All are looked up together, since a later look-up could overwrite the last error. Windows 7 has them all.
struct Kernel32 {
  using Text = const wchar_t*;
  Function<Dword> last_error{"GetLastError"};
  Function<Handle, Text, Dword, Dword, void*, Dword, Dword, Handle> create_file{"CreateFileW"};
  Function<Bool, Handle> close_handle{"CloseHandle"};
  Function<Bool, Handle, void*, Dword, Dword*, Overlapped*> read_file{"ReadFile"};
  Function<Bool, Handle, const void*, Dword, Dword*, Overlapped*> write_file{"WriteFile"};
  Function<Bool, Handle> flush_file_buffers{"FlushFileBuffers"};
  Function<Bool, Handle, Dword, Dword, Dword, Dword, Overlapped*> lock_file{"LockFileEx"};
  Function<Bool, Handle, Dword, Dword, Dword, Overlapped*> unlock_file{"UnlockFileEx"};
  Function<Bool, Handle, ByHandleFileInformation*> get_file_information{"GetFileInformationByHandle"};
  Function<Bool, Handle, Dword, void*, Dword> set_file_information{"SetFileInformationByHandle"};
  Function<Dword, Text> get_file_attributes{"GetFileAttributesW"};
  Function<Dword, Text, Dword, wchar_t*, wchar_t**> get_full_path_name{"GetFullPathNameW"};
  Function<Handle, Text, FindData*> find_first_file{"FindFirstFileW"};
  Function<Bool, Handle, FindData*> find_next_file{"FindNextFileW"};
  Function<Bool, Handle> find_close{"FindClose"};
  Function<Bool, Text, void*> create_directory{"CreateDirectoryW"};
  Function<Bool, Text> remove_directory{"RemoveDirectoryW"};
  Function<Bool, Text> delete_file{"DeleteFileW"};
  Function<Bool, Text, Text, Dword> move_file{"MoveFileExW"};
  Function<void, Dword> sleep{"Sleep"};
  Function<Dword> get_current_process_id{"GetCurrentProcessId"};
  Function<Handle> get_current_process{"GetCurrentProcess"};
  Function<Handle, Dword, Bool, Dword> open_process{"OpenProcess"};
  Function<Bool, Handle, Dword> terminate_process{"TerminateProcess"};
  Function<Dword, Handle, Dword> wait_for_single_object{"WaitForSingleObject"};
  Function<Bool, MemoryStatus*> global_memory_status{"GlobalMemoryStatusEx"};
  Function<Bool, Handle, ProcessMemoryCounters*, Dword> get_process_memory_info{"K32GetProcessMemoryInfo"};
  Function<Bool, wchar_t*, Dword*> get_computer_name{"GetComputerNameW"};
  Function<Dword, Text, wchar_t*, Dword> get_environment_variable{"GetEnvironmentVariableW"};
  Function<Bool, Handle, Dword*> get_console_mode{"GetConsoleMode"};
  Function<Bool, Handle, Dword> set_console_mode{"SetConsoleMode"};
  Function<Bool, Handle, ConsoleScreenBufferInfo*> get_console_screen_buffer_info{"GetConsoleScreenBufferInfo"};
  Function<Bool, Handle, Text, Dword, Dword*, void*> write_console{"WriteConsoleW"};
  Function<Bool, Bool(__stdcall*)(Dword), Bool> set_console_ctrl_handler{"SetConsoleCtrlHandler"};
  Function<int, Dword, Dword, const char*, int, wchar_t*, int> multi_byte_to_wide_char{"MultiByteToWideChar"};
  Function<int, Dword, Dword, Text, int, char*, int, void*, void*> wide_char_to_multi_byte{"WideCharToMultiByte"};
};

inline const Kernel32& kernel32() {
  static const Kernel32 functions;
  return functions;
}

/// Bytes that are not UTF-8 become U+FFFD.
inline std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  if (size > 0) wide.resize(kernel32().multi_byte_to_wide_char(cp_utf8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  const auto size = static_cast<int>(wide.size());
  if (size == 0) return text;
  text.resize(
      kernel32().wide_char_to_multi_byte(cp_utf8, 0, wide.data(), size, text.data(), 3 * size, nullptr, nullptr));
  return text;
}

/// For a function that fills a buffer and returns the length of the text, or else the room that it needs.
template <class Fill>
std::wstring text_from(Fill fill) {
  std::wstring text;
  for (Dword room = 260; room > text.size();) {
    text.resize(room);
    room = fill(text.data(), room);
    if (room < text.size()) text.resize(room);
  }
  return text;
}

/// From the drive on, and with the prefix that lifts the limit of 260 characters. Empty if `path` is.
inline std::wstring long_path(std::string_view path) {
  const std::wstring given = to_utf16(path);
  std::wstring full = text_from(
      [&](wchar_t* buffer, Dword room) { return kernel32().get_full_path_name(given.c_str(), room, buffer, nullptr); });
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

}  // namespace tenter::detail::win32

#endif
