// A class's name as its author wrote it.
#pragma once

#include <string>
#include <typeinfo>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// Without namespaces, enclosing functions or template arguments.
inline std::string type_name(const std::type_info& type) {
  std::string name;
  int depth = 0;
  for (const char letter : spelling_of(type)) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0 && letter == ':') name.clear();
    if (depth == 0 && letter != ':') name += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  return name;
}

}  // namespace tenter::detail
