// The toolkit's C++ library looks at the compiler here. It must see a host's, and so use no PTX.
#pragma push_macro("__CUDACC__")
#undef __CUDACC__
#include_next <cuda/std/__cccl/compiler.h>
#pragma pop_macro("__CUDACC__")

// Its support for narrow floats would bring in the toolkit's own definitions of them.
#define CCCL_DISABLE_FP16_SUPPORT
