#include "tenter/stock/print/tensor_printer.hpp"
