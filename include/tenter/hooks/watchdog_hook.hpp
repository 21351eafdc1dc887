#include "tenter/stock/profile/watchdog_hook.hpp"
