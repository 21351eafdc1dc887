#include "tenter/stock/run/global_step_waiter_hook.hpp"
