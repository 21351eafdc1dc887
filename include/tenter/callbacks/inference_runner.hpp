#include "tenter/stock/evaluate/inference_runner.hpp"
