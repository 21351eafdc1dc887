#include "tenter/stock/print/progress_bar.hpp"
