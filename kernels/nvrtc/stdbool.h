// Stands in for <stdbool.h>, since NVRTC has no C or C++ library.
#pragma once
