#include "tenter/stock/save/best_saver.hpp"
