// A class's name as its author wrote it.
#pragma once

#include <string>
#include <string_view>
#include <typeinfo>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// Without namespaces, enclosing functions or template arguments. It keys checkpoints, so it is the same for GCC's
/// "ns::Hook<Graph>" and for MSVC's "class ns::Hook<class Graph>". Only a class with no name has none to agree on.
inline std::string plain_type_name(std::string_view spelling) {
  for (const std::string_view keyword : {"class ", "struct "}) {
    if (spelling.starts_with(keyword)) spelling.remove_prefix(keyword.size());
  }
  std::string name;
  int depth = 0;
  for (const char letter : spelling) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0 && letter == ':') name.clear();
    if (depth == 0 && letter != ':') name += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  return name.empty() ? "unnamed" : name;
}

inline std::string type_name(const std::type_info& type) { return plain_type_name(spelling_of(type)); }

}  // namespace tenter::detail
