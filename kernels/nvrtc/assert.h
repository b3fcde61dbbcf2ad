// Stands in for <assert.h>. NVRTC's own assert is defined before the source can set NDEBUG.
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
