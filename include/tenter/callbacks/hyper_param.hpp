#include "tenter/stock/schedule/hyper_param.hpp"
