#include "tenter/stock/stop/stop_on_convergence.hpp"
