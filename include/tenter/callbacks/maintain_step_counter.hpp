#include "tenter/stock/run/maintain_step_counter.hpp"
