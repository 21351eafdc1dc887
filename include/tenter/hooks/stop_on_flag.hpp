#include "tenter/stock/stop/stop_on_flag.hpp"
