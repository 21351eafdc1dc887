#include "tenter/stock/print/logging_tensor_hook.hpp"
