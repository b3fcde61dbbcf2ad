// Stands in for <stdio.h>, since NVRTC has no C or C++ library.
#pragma once
