#include "tenter/stock/schedule/hyper_param_setter_with_func.hpp"
