#include "tenter/stock/schedule/human_hyper_param_setter.hpp"
