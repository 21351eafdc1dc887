#include "tenter/stock/stop/early_stopping.hpp"
