#include "tenter/stock/record/csv_sink.hpp"
