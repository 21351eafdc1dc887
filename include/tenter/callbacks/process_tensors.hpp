#include "tenter/stock/run/process_tensors.hpp"
