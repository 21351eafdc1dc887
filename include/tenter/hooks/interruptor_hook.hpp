#include "tenter/stock/run/interruptor_hook.hpp"
