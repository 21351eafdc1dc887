#include "tenter/stock/record/step_counter_hook.hpp"
