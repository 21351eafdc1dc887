#include "tenter/stock/save/model_saver.hpp"
