// Within tenter a path is a string: on Windows UTF-8, and elsewhere the system's own bytes.
//
// `std::filesystem::path` is for users. Convert only with `path_text` and `path_from`, since on Windows its own
// conversions may go through a code page that lacks most characters.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/os/windows/api.hpp"

namespace tenter::detail {

#ifdef _WIN32
inline constexpr bool is_windows = true;
/// With '/' between the names.
inline std::string path_text(const std::filesystem::path& path) {
  std::string text = win32::to_utf8(path.native());
  std::replace(text.begin(), text.end(), '\\', '/');
  return text;
}
inline std::filesystem::path path_from(std::string_view text) { return win32::to_utf16(text); }
#else
inline constexpr bool is_windows = false;
inline std::string path_text(const std::filesystem::path& path) { return path.native(); }
inline std::filesystem::path path_from(std::string_view text) { return text; }
#endif

inline constexpr std::string_view path_separators = is_windows ? "/\\" : "/";

/// Without "." and, as far as the text tells, without "..".
inline std::string normal_path(std::string_view path) {
  std::string normal = path_text(path_from(path).lexically_normal());
  // MinGW's library would make "/server/share" of a network path.
  if (is_windows && path.starts_with("//") && !normal.starts_with("//")) normal.insert(0, 1, '/');
  return normal;
}

inline std::string in_capitals(std::string_view name) {
  std::string capitals(name);
  for (char& each : capitals) each = each >= 'a' && each <= 'z' ? static_cast<char>(each - 'a' + 'A') : each;
  return capitals;
}

/// Windows does not tell "Loss" from "loss".
inline bool is_same_name(std::string_view a, std::string_view b) {
  return is_windows ? in_capitals(a) == in_capitals(b) : a == b;
}

/// Whether Windows forbids it in the name of a file.
constexpr bool windows_forbids(char letter) {
  return static_cast<unsigned char>(letter) < 32 || std::string_view(R"(<>:"/\|?*)").find(letter) != std::string::npos;
}

/// Such as "nul" or "COM1.txt".
inline bool is_windows_device(std::string_view name) {
  name = name.substr(0, name.find('.'));
  if (name.size() > 4) return false;
  const std::string stem = in_capitals(name);
  if (stem.size() == 4 && stem[3] >= '1' && stem[3] <= '9') return stem.starts_with("COM") || stem.starts_with("LPT");
  return stem == "CON" || stem == "PRN" || stem == "AUX" || stem == "NUL";
}

/// False if Windows would refuse a name in `path`, or silently take it for something else: "a:b" for a hidden stream
/// of the file "a", "a." for "a", and "nul" for a device.
inline bool windows_allows(std::string_view path) {
  if (path.starts_with("//?/") || path.starts_with(R"(\\?\)")) path.remove_prefix(4);
  if (path.size() >= 2 && path[1] == ':') path.remove_prefix(2);  // the drive
  for (std::size_t start = 0, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find_first_of("/\\", start), path.size());
    const std::string_view name = path.substr(start, end - start);
    if (name == "." || name == "..") continue;
    if (name.ends_with('.') || name.ends_with(' ') || is_windows_device(name)) return false;
    if (std::any_of(name.begin(), name.end(), windows_forbids)) return false;
  }
  return true;
}

}  // namespace tenter::detail
