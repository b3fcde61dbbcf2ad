// The prelude has the device's side of this header. The toolkit's other headers name these.
#pragma once

#if __has_include(<library_types.h>)
#include <library_types.h>
#endif

typedef struct CUstream_st *cudaStream_t;

#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END
