// What only a GPU can run. Using any of it is a compile error that says so.
#pragma once

#define MF_REFUSED(what) __attribute__((error(what " cannot run on the CPU back end")))

namespace mf_cpu
{

MF_REFUSED("inline PTX") void inline_ptx();

template <class T>
constexpr bool never = false;

} // namespace mf_cpu

// `asm(...)` and `asm volatile(...)` both become a call of this, with their text as a string. An
// empty statement is only a barrier to the compiler.
__attribute__((always_inline)) inline void mf_assembly([[maybe_unused]] const char *text)
{
#ifdef __OPTIMIZE__
    if (text[0] != '"' || text[1] != '"' || text[2 + (text[2] == ' ')] == '"')
        mf_cpu::inline_ptx();
#endif
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

#define mf_assembly(...) mf_assembly(#__VA_ARGS__)
#define volatile(...) (#__VA_ARGS__)
#define asm mf_assembly

typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;

#define MF_TEXTURE(name)                                                                           \
    template <class T = int, class... Arguments>                                                   \
    T name(Arguments...)                                                                           \
    {                                                                                              \
        static_assert(mf_cpu::never<T>, "textures and surfaces cannot run on the CPU back end");   \
    }
// clang-format off
MF_TEXTURE(tex1D) MF_TEXTURE(tex1Dfetch) MF_TEXTURE(tex1DLod) MF_TEXTURE(tex1DLayered)
MF_TEXTURE(tex2D) MF_TEXTURE(tex2Dgather) MF_TEXTURE(tex2DLod) MF_TEXTURE(tex2DLayered)
MF_TEXTURE(tex3D) MF_TEXTURE(tex3DLod) MF_TEXTURE(texCubemap)
MF_TEXTURE(surf1Dread) MF_TEXTURE(surf2Dread) MF_TEXTURE(surf3Dread)
MF_TEXTURE(surf1Dwrite) MF_TEXTURE(surf2Dwrite) MF_TEXTURE(surf3Dwrite)
    // clang-format on
