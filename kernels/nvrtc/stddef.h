// Stands in for <stddef.h>, since NVRTC has no C or C++ library.
#pragma once

#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
#endif
