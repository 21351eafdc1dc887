#include "tenter/stock/evaluate/periodic_eval_hook.hpp"
