#include "tenter/stock/run/at_end_hook.hpp"
