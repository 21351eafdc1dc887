// A function of no arguments, borrowed for the length of a call. Unlike std::function, it never allocates.
#pragma once

#include <type_traits>

namespace tenter::detail {

class FunctionRef {
 public:
  template <class Function>
  requires(!std::is_same_v<Function, FunctionRef>) FunctionRef(const Function& function)
      : function_(&function), call_([](const void* borrowed) { (*static_cast<const Function*>(borrowed))(); }) {}

  void operator()() const { call_(function_); }

 private:
  const void* function_;
  void (*call_)(const void*);
};

}  // namespace tenter::detail
