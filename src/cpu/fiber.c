/* A stack holds more than the 512 KiB of local memory that CUDA allows a thread. Only a slab of
 * them has a guard page: one each would use up the process's mappings on a large machine. */
#include "cpu/fiber.h"

#include <sys/mman.h>

enum {
    STACKS_PER_SLAB = 32,
    GUARD_BYTES = 64 * 1024,
    /* The last two terms stagger the stacks, so that their tops fall in different cache sets. */
    STACK_BYTES = 576 * 1024 + 4096 + 7 * 64,
    SLAB_BYTES = GUARD_BYTES + STACKS_PER_SLAB * STACK_BYTES
};

MF_ON_FIBER static bool add_slab(mf_cpu_stacks *stacks)
{
    char *slab = mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (slab == MAP_FAILED)
        return false;
    mprotect(slab, GUARD_BYTES, PROT_NONE);
    madvise(slab, SLAB_BYTES, MADV_NOHUGEPAGE);
    for (size_t i = STACKS_PER_SLAB; i > 0; i--) {
        char *top = slab + GUARD_BYTES + i * STACK_BYTES;
        stacks->all[stacks->count++] = top;
        mf_cpu_stack_give(stacks, top);
    }
    return true;
}

MF_ON_FIBER char *mf_cpu_stack_take(mf_cpu_stacks *stacks)
{
    if (stacks->unused_count == 0 && !add_slab(stacks))
        return NULL;
    return stacks->unused[--stacks->unused_count];
}

MF_ON_FIBER void mf_cpu_stack_give(mf_cpu_stacks *stacks, char *top)
{
    stacks->unused[stacks->unused_count++] = top;
}

void mf_cpu_stacks_reclaim(mf_cpu_stacks *stacks)
{
    stacks->unused_count = 0;
    for (unsigned i = 0; i < stacks->count; i++)
        mf_cpu_stack_give(stacks, stacks->all[i]);
}

/* clang-format off */
#define FUNCTION(name, code)                                                                       \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".hidden " #name "\n"                                                                  \
            ".type " #name ", %function\n"                                                         \
            ".p2align 4\n"                                                                         \
            #name ":\n"                                                                            \
            code                                                                                   \
            ".size " #name ", . - " #name "\n"                                                     \
            ".popsection\n")

#if defined(__x86_64__)

#define SUSPEND                                                                                    \
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"                           \
    "mov %rsp, (%rdi)\n"                                                                           \
    "mov %rsi, %rsp\n"

FUNCTION(mf_cpu_fiber_switch,
         SUSPEND
         "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
         "ret\n");

/* A null return address and frame pointer end a debugger's backtrace. */
FUNCTION(mf_cpu_fiber_start,
         SUSPEND
         "mov %rcx, %rdi\n"
         "xor %ebp, %ebp\n"
         "push %rbp\n"
         "jmp *%rdx\n");

#elif defined(__aarch64__)

#define EACH_PAIR(move)                                                                            \
    move " x19, x20, [sp, 0]\n"   move " x21, x22, [sp, 16]\n"  move " x23, x24, [sp, 32]\n"       \
    move " x25, x26, [sp, 48]\n"  move " x27, x28, [sp, 64]\n"  move " x29, x30, [sp, 80]\n"       \
    move " d8, d9, [sp, 96]\n"    move " d10, d11, [sp, 112]\n" move " d12, d13, [sp, 128]\n"      \
    move " d14, d15, [sp, 144]\n"

#define SUSPEND                                                                                    \
    "sub sp, sp, 160\n"                                                                            \
    EACH_PAIR("stp")                                                                               \
    "mov x9, sp\n"                                                                                 \
    "str x9, [x0]\n"                                                                               \
    "mov sp, x1\n"

FUNCTION(mf_cpu_fiber_switch,
         SUSPEND
         EACH_PAIR("ldp")
         "add sp, sp, 160\n"
         "ret\n");

/* Branch target identification allows a jump to a function's start through x16. */
FUNCTION(mf_cpu_fiber_start,
         SUSPEND
         "mov x0, x3\n"
         "mov x16, x2\n"
         "mov x29, xzr\n"
         "mov x30, xzr\n"
         "br x16\n");

#else
#error "the CPU back end needs x86-64 or AArch64"
#endif
/* clang-format on */
