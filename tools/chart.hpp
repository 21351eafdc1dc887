// Curves drawn with characters.
#pragma once

#include <string>
#include <vector>

#include "curves.hpp"

namespace tool {

/// One bar for each value, as in "█▅▃▂▁".
std::string sparkline(const std::vector<double>& values);
/// Several lines of at most `columns` characters, with the ends of both axes.
std::string terminal_chart(const Curve& curve, int columns);

}  // namespace tool
