#include "tenter/stock/schedule/scheduled_hyper_param_setter.hpp"
