#include "tenter/graph/optimizers/average_gradients.hpp"
