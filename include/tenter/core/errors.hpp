// The exceptions that tenter throws. Each is an `Error`, and each message names its cause.
#pragma once

#include <stdexcept>
#include <string>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/detail/format.hpp"
#include "tenter/core/detail/terminal_text.hpp"

namespace tenter {

/// Control characters in the message are escaped, so that it is safe to print whatever names it quotes.
///
/// One that leaves a hook is prefixed with the hook, the event and the step. Exceptions of other types pass unchanged,
/// and `Outcome::who` names the hook.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);
  template <class First, class... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : Error(fmt::make_format_args(first, rest...), detail::text_of_format(format)) {}

  /// Puts `place` in front of the message. The innermost place wins: later calls do nothing.
  void locate(const std::string& place);

 private:
  /// Hundreds of places throw, so all that they have in common is here. Not in `tenter::compiled`, whose fmt may be of
  /// another version than this file's.
  TENTER_NOINLINE TENTER_COLD Error(fmt::format_args arguments, fmt::string_view format)
      : Error(detail::formatted(format, arguments)) {}

  bool located_ = false;
};

/// An argument rejected up front: a wrong shape or dtype, a period of zero.
struct ValueError : Error {
  using Error::Error;
};

/// A name that matches nothing.
struct NotFoundError : ValueError {
  using ValueError::ValueError;
};

/// Bad data found while running: an unfed placeholder, a label out of range.
struct InvalidArgumentError : Error {
  using Error::Error;
};

/// A call that is not allowed now, or two feeds for one node.
struct StateError : Error {
  using Error::Error;
};

/// The input has run out. From a run or a `before_run`, it ends training without failure.
struct OutOfRangeError : Error {
  using Error::Error;
};

/// A passing fault. A monitored session restores its state and tries again.
struct AbortedError : Error {
  using Error::Error;
};

/// A resource is away for now. Handled like `AbortedError`.
struct UnavailableError : Error {
  using Error::Error;
};

/// A timeout. Waits through a `Deadline` end on time; other code is noticed when it returns.
struct DeadlineExceededError : Error {
  using Error::Error;
};

/// A value that must be finite is NaN or infinite. The outcome is `diverged`.
struct NanLossError : Error {
  using Error::Error;
};

/// The operating system refused to read or write a file.
struct IoError : Error {
  using Error::Error;
};

/// A file is truncated, damaged or not of the expected format.
struct DataLossError : Error {
  using Error::Error;
};

/// Thrown by a hook or a step function, it has the effect of `request_stop`.
struct StopTraining : Error {
  using Error::Error;
  StopTraining() : Error("StopTraining was thrown") {}
};

#ifdef TENTER_CORE_BODIES

TENTER_NOINLINE TENTER_COLD_BODY Error::Error(const std::string& message)
    : std::runtime_error(detail::escape_controls(message)) {}

TENTER_COLD_BODY void Error::locate(const std::string& place) {
  if (!located_) std::runtime_error::operator=(Error("{}: {}", place, what()));
  located_ = true;
}

#endif

}  // namespace tenter
