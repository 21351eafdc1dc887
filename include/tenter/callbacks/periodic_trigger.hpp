#include "tenter/stock/wrap/periodic_trigger.hpp"
