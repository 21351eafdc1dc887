#include "tenter/stock/guard/non_finite_guard.hpp"
