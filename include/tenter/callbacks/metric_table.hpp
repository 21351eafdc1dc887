#include "tenter/stock/print/metric_table.hpp"
