#include "tenter/stock/run/run_op.hpp"
