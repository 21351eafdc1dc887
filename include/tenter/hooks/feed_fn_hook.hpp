#include "tenter/data/feed_fn_hook.hpp"
