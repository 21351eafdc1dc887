#include "tenter/stock/profile/timing_report_hook.hpp"
