#include "tenter/stock/record/reset_summary_hook.hpp"
