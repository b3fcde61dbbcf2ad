// Stands in for <string.h>, since NVRTC has no C or C++ library.
#pragma once
