// Turns a kernel's type into one code per parameter, so that the compiler, not a parser, says what
// typedefs, macros and templates mean. `mf_signature_of<decltype(&kernel)>` is `mf_codes<...>`.
//
// A code is  size << 32 | alignment << 16 | type << 8 | kind,  with the values of mf_type and
// mf_parameter's kind. A pointer to plain `char` adds 0x80, and every pointer the size of its
// pointee << 48, if that is known.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace mf_signature
{

typedef unsigned long long code;

enum : code {
    number,
    boolean,
    pointer,
    const_pointer,
    structure,
    plain_char = 0x80
};
enum : code {
    f32 = 8,
    f64 = 9,
    any_type = 10,
    f16 = 11,
    bf16 = 12
};

template <class T>
constexpr code integer_type = (sizeof(T) == 1   ? 0
                               : sizeof(T) == 2 ? 2
                               : sizeof(T) == 4 ? 4
                                                : 6) +
                              (T(-1) > T(0) ? 1 : 0);

template <class T, bool = __is_enum(T)>
struct element {
    static constexpr code type = any_type;
};
template <class T>
struct element<T, true> : element<__underlying_type(T)> {
};
template <>
struct element<float> {
    static constexpr code type = f32;
};
template <>
struct element<double> {
    static constexpr code type = f64;
};
template <>
struct element<__half> {
    static constexpr code type = f16;
};
template <>
struct element<__nv_bfloat16> {
    static constexpr code type = bf16;
};
template <class T>
struct integer {
    static constexpr code type = integer_type<T>;
};
template <>
struct element<bool> : integer<unsigned char> {
};
template <>
struct element<char> : integer<char> {
};
template <>
struct element<signed char> : integer<signed char> {
};
template <>
struct element<unsigned char> : integer<unsigned char> {
};
template <>
struct element<short> : integer<short> {
};
template <>
struct element<unsigned short> : integer<unsigned short> {
};
template <>
struct element<int> : integer<int> {
};
template <>
struct element<unsigned> : integer<unsigned> {
};
template <>
struct element<long> : integer<long> {
};
template <>
struct element<unsigned long> : integer<unsigned long> {
};
template <>
struct element<long long> : integer<long long> {
};
template <>
struct element<unsigned long long> : integer<unsigned long long> {
};

template <class T, class = void>
struct pointee {
    static constexpr code value = any_type << 8;
};
template <class T>
struct pointee<T, decltype(void(sizeof(T)))> {
    static constexpr code value =
        code(sizeof(T) < 0xffff ? sizeof(T) : 0xffff) << 48 | element<T>::type << 8;
};

template <class T>
struct parameter {
    static constexpr code value =
        element<T>::type << 8 | (element<T>::type == any_type ? structure : number);
};
template <>
struct parameter<bool> {
    static constexpr code value = element<bool>::type << 8 | boolean;
};
template <class T>
struct parameter<T *> {
    static constexpr code value = pointee<T>::value | pointer;
};
template <class T>
struct parameter<const T *> {
    static constexpr code value = pointee<T>::value | const_pointer;
};
template <>
struct parameter<char *> {
    static constexpr code value = element<signed char>::type << 8 | plain_char | pointer;
};
template <>
struct parameter<const char *> {
    static constexpr code value = element<signed char>::type << 8 | plain_char | const_pointer;
};
template <class T>
struct parameter<volatile T *> : parameter<T *> {
};
template <class T>
struct parameter<const volatile T *> : parameter<const T *> {
};

} // namespace mf_signature

template <unsigned long long... Codes>
struct mf_codes {
};

namespace mf_signature
{

template <class Kernel>
struct of;
template <class... P>
struct of<void (*)(P...)> {
    typedef mf_codes<(code(sizeof(P)) << 32 | code(alignof(P)) << 16 | parameter<P>::value)...>
        type;
};
template <class... P>
struct of<void (*)(P...) noexcept> : of<void (*)(P...)> {
};

} // namespace mf_signature

template <class Kernel>
using mf_signature_of = typename mf_signature::of<Kernel>::type;
