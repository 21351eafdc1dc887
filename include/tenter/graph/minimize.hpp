#include "tenter/graph/optimizers/optimizer.hpp"
