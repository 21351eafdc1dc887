// system.hpp on Windows.
#ifdef _WIN32

#include <windows.h>

#include <tenter/core/errors.hpp>
#include <tenter/os/file.hpp>
#include <tenter/os/pattern.hpp>
#include <tenter/os/windows/api.hpp>

#include "system.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <system_error>

namespace tool {
namespace {

using tenter::detail::win32::long_path;
using tenter::detail::win32::to_utf16;
using tenter::detail::win32::to_utf8;
using OwnedHandle = std::unique_ptr<void, decltype(&::CloseHandle)>;

std::atomic<bool> is_interrupted = false;
std::atomic<HANDLE> running_child = nullptr;

/// The child shares the console, so it gets the same event. A second one is for a child that does not heed the first.
BOOL WINAPI note_interruption(DWORD event) {
  const HANDLE child = running_child;
  if (is_interrupted.exchange(true) && child != nullptr) ::TerminateProcess(child, 1);
  // When the console closes, returning would end the process before the scratch folder is removed.
  if (event == CTRL_CLOSE_EVENT) ::Sleep(INFINITE);
  return TRUE;
}

std::string last_error() { return std::system_category().message(static_cast<int>(::GetLastError())); }

OwnedHandle open_handle(const std::wstring& path, DWORD access, DWORD disposition, bool is_inherited = false) {
  SECURITY_ATTRIBUTES security{sizeof security, nullptr, is_inherited};
  const HANDLE file = ::CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                    &security, disposition, 0, nullptr);
  return {file == INVALID_HANDLE_VALUE ? nullptr : file, &::CloseHandle};
}

/// So that the C library of the program reads it back as one argument. Backslashes count only before a quote.
std::string quoted_argument(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\"") == std::string::npos) return word;
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

}  // namespace

std::vector<std::string> command_line(int, char**) {
  int count = 0;
  const std::unique_ptr<LPWSTR, decltype(&::LocalFree)> words(::CommandLineToArgvW(::GetCommandLineW(), &count),
                                                              &::LocalFree);
  if (!words) throw tenter::Error("cannot read the command line: {}", last_error());
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(to_utf8(words.get()[i]));
  return arguments;
}

void expand_wildcards(std::vector<std::string>& paths) {
  using namespace tenter::detail;
  for (const std::string& path : std::exchange(paths, {})) {
    const std::string pattern(name_of(path));
    const std::size_t before = paths.size();
    if (pattern.find_first_of("*?") != std::string::npos) {
      for (const std::string& name : list_folder(folder_of(path))) {
        const bool fits = !name.starts_with('.') && matches(in_capitals(pattern), in_capitals(name));
        if (fits) paths.push_back(path_in(folder_of(path), name));
      }
      if (paths.size() == before) throw tenter::NotFoundError("nothing matches '{}'", path);
    } else {
      paths.push_back(path);
    }
  }
}

std::optional<double> time_of_last_change(const std::string& path) {
  // Through a handle, since the folder's entry for a file that is open may be out of date.
  const OwnedHandle file = open_handle(long_path(path), FILE_READ_ATTRIBUTES, OPEN_EXISTING);
  FILETIME time{};
  if (!file || !::GetFileTime(file.get(), nullptr, nullptr, &time)) return std::nullopt;
  constexpr double seconds_from_1601_to_1970 = 11'644'473'600;
  const std::uint64_t ticks = std::uint64_t{time.dwHighDateTime} << 32U | time.dwLowDateTime;
  return static_cast<double>(ticks) * 1e-7 - seconds_from_1601_to_1970;
}

bool is_locked(const std::string& logdir) {
  const OwnedHandle file = open_handle(long_path(logdir + "/.lock"), GENERIC_READ, OPEN_EXISTING);
  if (!file) return false;
  OVERLAPPED start{};
  if (!::LockFileEx(file.get(), LOCKFILE_FAIL_IMMEDIATELY, 0, MAXDWORD, 0, &start)) {
    return ::GetLastError() == ERROR_LOCK_VIOLATION;
  }
  ::UnlockFileEx(file.get(), 0, MAXDWORD, 0, &start);
  return false;
}

std::string whole_path(const std::string& path) {
  return tenter::detail::path_text(std::filesystem::absolute(tenter::detail::path_from(path)));
}

std::error_code link_or_copy(const std::string& from, const std::string& to) {
  const std::wstring source = long_path(from);
  const std::wstring target = long_path(to);
  if (::CreateHardLinkW(target.c_str(), source.c_str(), nullptr)) return {};
  if (::CopyFileW(source.c_str(), target.c_str(), TRUE)) return {};
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

ScratchFolder::ScratchFolder() {
  const std::string parent = tenter::detail::path_text(std::filesystem::temp_directory_path());
  for (int attempt = 0;; ++attempt) {
    path_ = tenter::detail::path_in(parent, fmt::format("tenter-verify-{}-{}", ::GetCurrentProcessId(), attempt));
    const std::wstring name = long_path(path_);
    if (::CreateDirectoryW(name.c_str(), nullptr)) break;
    if (::GetLastError() != ERROR_ALREADY_EXISTS) throw tenter::IoError("cannot create '{}': {}", path_, last_error());
  }
  ::SetConsoleCtrlHandler(note_interruption, TRUE);
}

std::string run_program(const std::vector<std::string>& command, const Variables& variables,
                        const std::string& output) {
  if (is_interrupted) throw tenter::Error("interrupted");
  for (const auto& [name, value] : variables)
    ::SetEnvironmentVariableW(to_utf16(name).c_str(), to_utf16(value).c_str());
  std::string program = command[0];
  std::replace(program.begin(), program.end(), '/', '\\');
  std::wstring line = to_utf16(quoted_argument(program));
  for (std::size_t i = 1; i < command.size(); ++i) line += L' ' + to_utf16(quoted_argument(command[i]));

  const OwnedHandle nothing = open_handle(L"NUL", GENERIC_READ, OPEN_EXISTING, true);
  const OwnedHandle file = open_handle(long_path(output), GENERIC_WRITE, CREATE_ALWAYS, true);
  if (!file) throw tenter::IoError("cannot write '{}': {}", output, last_error());
  STARTUPINFOW streams{};
  streams.cb = sizeof streams;
  streams.dwFlags = STARTF_USESTDHANDLES;
  streams.hStdInput = nothing.get();
  streams.hStdOutput = streams.hStdError = file.get();
  PROCESS_INFORMATION started{};
  if (!::CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &streams, &started)) {
    throw tenter::IoError("cannot start '{}': {}", command[0], last_error());
  }
  ::CloseHandle(started.hThread);
  const OwnedHandle child(started.hProcess, &::CloseHandle);

  running_child = child.get();
  ::WaitForSingleObject(child.get(), INFINITE);
  running_child = nullptr;
  if (is_interrupted) throw tenter::Error("interrupted");
  DWORD code = 0;
  ::GetExitCodeProcess(child.get(), &code);
  return code >= 0xC0000000 ? fmt::format("died of exception {:#x}", code) : fmt::format("exited with {}", code);
}

}  // namespace tool

#endif
