#include "tenter/stock/record/summary_saver_hook.hpp"
