#include "tenter/stock/record/tensorboard_sink.hpp"
