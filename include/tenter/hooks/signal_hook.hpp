#include "tenter/stock/stop/signal_hook.hpp"
