// tenter's version. CMake, Conan and pkg-config take it from here.
#pragma once

#define TENTER_VERSION_MAJOR 0
#define TENTER_VERSION_MINOR 3
#define TENTER_VERSION_PATCH 0
