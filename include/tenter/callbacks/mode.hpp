#include "tenter/stock/mode.hpp"
