#include "tenter/stock/schedule/stat_monitor_param_setter.hpp"
