#include "tenter/stock/stop/session_run_timeout.hpp"
