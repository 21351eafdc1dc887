#include "tenter/stock/save/checkpoint_saver_hook.hpp"
