// As under NVRTC, assert needs no header. This comes after the source's macros, NDEBUG among them.
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...)                                                                                \
    ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, nullptr))
#endif
