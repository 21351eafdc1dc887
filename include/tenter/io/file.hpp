#include "tenter/os/file.hpp"
