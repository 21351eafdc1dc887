// Under `tenter::compiled`: the templates that are compiled once for `Graph` and for `Loop<>`. Part of tenter.hpp.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENTER_INSTANCES(TEMPLATE, B) \
  TEMPLATE class Batches<B>;          \
  TEMPLATE void add_defaults(HookHost<B>&, const DefaultsOptions&);
// NOLINTEND(bugprone-macro-parentheses)

namespace tenter {

#if defined(TENTER_GRAPH_INSTANCES)
TENTER_INSTANCES(template, Graph)
#elif defined(TENTER_COMPILED)
TENTER_INSTANCES(extern template, Graph)
#endif

#if defined(TENTER_LOOP_INSTANCES)
TENTER_INSTANCES(template, Loop<>)
#elif defined(TENTER_COMPILED)
TENTER_INSTANCES(extern template, Loop<>)
#endif

}  // namespace tenter

#undef TENTER_INSTANCES
