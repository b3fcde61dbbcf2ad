// The upper half of a float.
#pragma once

#include "../narrow.h"

MF_NARROW(__nv_bfloat16, __nv_bfloat162, bfloat16, 7)

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
