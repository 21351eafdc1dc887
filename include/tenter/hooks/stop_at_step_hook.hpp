#include "tenter/stock/stop/stop_at_step_hook.hpp"
