// Half precision.
#pragma once

#include "../narrow.h"

MF_NARROW(__half, __half2, half, 10)

typedef __half half;
typedef __half2 half2;
