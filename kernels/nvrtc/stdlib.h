// Stands in for <stdlib.h>, since NVRTC has no C or C++ library.
#pragma once

#include <stddef.h>

typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
