// Stands in for <assert.h>, since NVRTC has no C or C++ library.
#pragma once
