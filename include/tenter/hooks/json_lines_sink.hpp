#include "tenter/stock/record/json_lines_sink.hpp"
