#include "tenter/stock/guard/nan_tensor_hook.hpp"
