#include "tenter/stock/profile/profiler_hook.hpp"
