// What device code has of the C and C++ libraries, and its clock.
#pragma once

extern "C" {
int printf(const char *format, ...);
void *malloc(size_t size) noexcept;
void free(void *memory) noexcept;
void *memcpy(void *target, const void *source, size_t size) noexcept;
void *memset(void *target, int byte, size_t size) noexcept;
}

#define MF_REPLACEMENT __attribute__((weak, visibility("hidden")))

// These take the place of the libraries' own, which would end the process.
extern "C" {

MF_REPLACEMENT __attribute__((noreturn)) void __assert_fail(const char *condition, const char *file,
                                                            unsigned line, const char *) noexcept
{
    char cause[768];
    const char *slash = __builtin_strrchr(file, '/');
    __builtin_snprintf(cause, sizeof cause, "%s:%u: assertion failed: %s", slash ? slash + 1 : file,
                       line, condition);
    mf_cpu::fail(cause);
}

MF_REPLACEMENT __attribute__((noreturn)) void abort() noexcept
{
    mf_cpu::fail("abort");
}

MF_REPLACEMENT void __ubsan_handle_divrem_overflow_abort(void *, void *, void *)
{
    mf_cpu::fail("integer division by zero");
}

MF_REPLACEMENT void __ubsan_handle_missing_return(void *)
{
    mf_cpu::fail("a function ended without returning its value");
}
}

inline void *operator new(size_t size)
{
    return malloc(size);
}
inline void *operator new[](size_t size)
{
    return malloc(size);
}
inline void operator delete(void *memory) noexcept
{
    free(memory);
}
inline void operator delete[](void *memory) noexcept
{
    free(memory);
}
inline void operator delete(void *memory, size_t) noexcept
{
    free(memory);
}
inline void operator delete[](void *memory, size_t) noexcept
{
    free(memory);
}

[[noreturn]] inline void __trap()
{
    mf_cpu::fail("trap");
}

[[noreturn]] inline void __brkpt()
{
    mf_cpu::fail("breakpoint");
}

// A cycle is a nanosecond. Reading the clock lets the block's other threads run, so that threads
// that spin on it spin side by side.
inline long long clock64()
{
    return (long long)mf_cpu::wait(mf_cpu::block->pause, 0U);
}

extern "C" __attribute__((visibility("hidden"))) inline clock_t clock() noexcept
{
    return clock64();
}

inline void __nanosleep(unsigned nanoseconds)
{
    constexpr unsigned longest = 1000000;
    mf_cpu::wait(mf_cpu::block->pause, nanoseconds < longest ? nanoseconds : longest);
}
