// The one place where an exception becomes an ending: a stop, the end of the input, a fault that may pass, a failure.
#pragma once

#include <exception>
#include <string_view>

#include "tenter/core/engine/calls.hpp"
#include "tenter/core/errors.hpp"

namespace tenter::detail {

/// Unwinds an event between steps that preemption cuts short. Not a std::exception, so that hooks let it pass.
struct Interrupted {};

struct Ending {
  enum class Kind { none, stop, end_of_input, interrupted, passing_fault, divergence, failure };

  explicit operator bool() const { return kind != Kind::none; }
  bool only_says_stop() const { return kind == Kind::stop || kind == Kind::end_of_input; }
  [[noreturn]] void rethrow() const { std::rethrow_exception(exception); }

  Kind kind = Kind::none;
  std::exception_ptr exception{};
  /// These two point into the exception. `error` is null unless it is one of tenter's.
  const char* why = "";
  Error* error = nullptr;
  /// The hook that it left, if any, and whom an outcome names.
  const HookSlot* hook = nullptr;
  std::string_view who = the_caller;
  Phase phase = Phase::run;
};

/// Remembers whom the last exception came from, since it reaches the engine only after the user's code has seen it.
class Endings {
 public:
  /// Calls `function`, and says how that ended.
  template <class Function>
  Ending attempt(Function&& function) const {
    try {
      function();
      return {};
    } catch (...) {
      return of(std::current_exception());
    }
  }

  Ending of(const std::exception_ptr& exception) const;

  /// `hook` is null for an exception from a run.
  void blame(const std::exception_ptr& exception, std::string_view who, const HookSlot* hook, Phase phase) {
    blamed_ = {.exception = exception, .hook = hook, .who = who, .phase = phase};
  }

 private:
  Ending blamed_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY Ending Endings::of(const std::exception_ptr& exception) const {
  using Kind = Ending::Kind;
  const bool is_blamed = exception == blamed_.exception;
  Ending ending = is_blamed ? blamed_ : Ending{.exception = exception};
  ending.kind = Kind::failure;
  try {
    std::rethrow_exception(exception);
  } catch (Error& error) {
    ending.error = &error;
    ending.why = error.what();
  } catch (const std::exception& error) {
    ending.why = error.what();
  } catch (const Interrupted&) {
    ending.kind = Kind::interrupted;
  } catch (...) {
    ending.why = "an exception that is not a std::exception";
  }
  const Error* error = ending.error;
  if (dynamic_cast<const StopTraining*>(error)) ending.kind = Kind::stop;
  if (dynamic_cast<const NanLossError*>(error)) ending.kind = Kind::divergence;
  if (dynamic_cast<const AbortedError*>(error) || dynamic_cast<const UnavailableError*>(error)) {
    ending.kind = Kind::passing_fault;
  }
  // In any other event it is some other input that ran out, which must not pass for the end of training.
  if (dynamic_cast<const OutOfRangeError*>(error) && (!ending.hook || ending.phase == Phase::before_run)) {
    ending.kind = Kind::end_of_input;
    if (!is_blamed) ending.who = the_run;
  }
  return ending;
}

#endif

}  // namespace tenter::detail
