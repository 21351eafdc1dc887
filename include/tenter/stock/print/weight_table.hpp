// Prints the model's weights when a run starts.
#pragma once

#include <cstddef>
#include <string>

#include "tenter/core/declarations.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/hook.hpp"

#ifdef TENTER_CORE_BODIES
#include <algorithm>
#include <cstdint>

#include "tenter/core/detail/terminal_text.hpp"
#include "tenter/stock/print/detail/text_width.hpp"
#endif

namespace tenter {
namespace detail {
std::string weight_table(const StateDict& weights, std::size_t max_rows);
}

struct WeightTableOptions {
  /// The weights after these are summed up in one line.
  std::size_t max_rows = 24;
};

/// Each weight's name, shape and size, and their total. A resumed run prints nothing.
template <class B = Graph>
class WeightTable : public SessionRunHook<B> {
 public:
  using Options = WeightTableOptions;
  explicit WeightTable(const Options& options = {}) : max_rows_(options.max_rows) {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::weight_table);
    declarations.nothing_else(*this);
  }
  bool chief_only() const override { return true; }

  void after_create_session(SessionRunContext<B>& context) override {
    if (context.restored()) return;
    const StateDict weights = detail::state_of(context.backend(), StateScope::weights);
    if (!weights.empty()) context.log().info("{}", detail::weight_table(weights, max_rows_));
  }

 private:
  std::size_t max_rows_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::string detail::weight_table(const StateDict& weights, std::size_t max_rows) {
  const auto grouped = [](std::int64_t number) {
    std::string digits = fmt::format("{}", number);
    for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
    return digits;
  };
  std::size_t rows = 0;
  std::int64_t total = 0;
  int name_width = 0;
  std::size_t shape_width = 0;
  for (const auto& [name, tensor] : weights) {
    total += tensor.size();
    if (++rows > max_rows) continue;
    name_width = std::max(name_width, text_width(printable(name)));
    shape_width = std::max(shape_width, to_string(tensor.shape()).size());
  }
  std::string table =
      fmt::format("{} weight{} in {} tensor{}", grouped(total), total == 1 ? "" : "s", rows, rows == 1 ? "" : "s");
  const std::size_t size_width = grouped(total).size();
  std::size_t shown = 0;
  for (const auto& [name, tensor] : weights) {
    if (shown++ == max_rows) return table + fmt::format("\n  and {} more in {}", grouped(total), rows - max_rows);
    const std::string label = printable(name);
    table += fmt::format("\n  {}{:{}}  {:{}}  {:>{}}", label, "", name_width - text_width(label),
                         to_string(tensor.shape()), shape_width, grouped(tensor.size()), size_width);
    total -= tensor.size();
  }
  return table;
}

#endif

}  // namespace tenter
