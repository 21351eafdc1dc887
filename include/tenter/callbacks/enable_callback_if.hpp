#include "tenter/stock/wrap/enable_callback_if.hpp"
