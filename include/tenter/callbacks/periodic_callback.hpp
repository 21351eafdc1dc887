#include "tenter/stock/wrap/periodic_callback.hpp"
