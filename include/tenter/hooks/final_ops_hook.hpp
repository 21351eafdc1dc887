#include "tenter/stock/run/final_ops_hook.hpp"
