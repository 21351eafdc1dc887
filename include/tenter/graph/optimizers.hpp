#include "tenter/graph/optimizers/stock.hpp"
