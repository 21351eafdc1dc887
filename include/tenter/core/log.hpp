// Where messages go: lines that stay, and one status line that is redrawn below them.
#pragma once

#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/detail/format.hpp"

namespace tenter {

/// Derive from it to send tenter's messages elsewhere. A watchdog calls `write` from its own thread.
class Log {
 public:
  enum class Level { info, warning };

  virtual ~Log() = default;
  /// One message, without a closing new line.
  virtual void write(Level level, std::string_view message) = 0;
  /// The width of the terminal, or 0 if lines cannot be redrawn.
  virtual int columns() const { return 0; }
  /// Replaces the status line; an empty one removes it. Only called when `columns()` is not 0.
  virtual void set_status(std::string_view /*line*/) {}

  /// Both escape control characters, other than new lines and tabs.
  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) {
    write_formatted(Level::info, detail::text_of_format(format), fmt::make_format_args(args...));
  }
  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    write_formatted(Level::warning, detail::text_of_format(format), fmt::make_format_args(args...));
  }

 private:
  /// Not in `tenter::compiled`, whose fmt may be of another version than this file's.
  TENTER_NOINLINE void write_formatted(Level level, fmt::string_view format, fmt::format_args arguments) {
    write_escaped(level, detail::formatted(format, arguments));
  }
  void write_escaped(Level level, const std::string& message);
};

/// The default log. On a terminal it keeps the status line below the messages; elsewhere it writes plain lines.
/// A console that has gone away loses the messages, and nothing else.
class ConsoleLog : public Log {
 public:
  explicit ConsoleLog(std::FILE* stream = stdout);

  void write(Level level, std::string_view message) override;
  int columns() const override;
  void set_status(std::string_view line) override;

 private:
  std::FILE* stream_;
  bool terminal_;
  std::mutex mutex_;
  std::string status_;
};

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/terminal_text.hpp"
#include "tenter/os/terminal.hpp"

namespace tenter {

TENTER_ENTRY_BODY void Log::write_escaped(Level level, const std::string& message) {
  write(level, detail::escape_controls(message));
}

TENTER_ENTRY_BODY ConsoleLog::ConsoleLog(std::FILE* stream) : stream_(stream), terminal_(detail::can_redraw(stream)) {}

TENTER_ENTRY_BODY void ConsoleLog::write(Level level, std::string_view message) {
  const std::lock_guard lock(mutex_);
  detail::write_to_console(
      stream_, fmt::format("{}{}{}\n{}", status_.empty() ? "" : "\r\033[K", level == Level::warning ? "warning: " : "",
                           detail::escape_controls(message), status_));
}

TENTER_BODY int ConsoleLog::columns() const { return terminal_ ? detail::terminal_columns(stream_) : 0; }

TENTER_ENTRY_BODY void ConsoleLog::set_status(std::string_view line) {
  const std::lock_guard lock(mutex_);
  const std::string escaped = detail::escape_controls(line);
  if (!terminal_ || escaped == status_) return;
  status_ = escaped;
  detail::write_to_console(stream_, fmt::format("\r{}\033[K", status_));
}

}  // namespace tenter

#endif
