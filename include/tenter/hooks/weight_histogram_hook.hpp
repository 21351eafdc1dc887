#include "tenter/stock/record/weight_histogram_hook.hpp"
