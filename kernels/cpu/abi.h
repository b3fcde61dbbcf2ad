/* What the CPU back end and a compiled image know of each other. This is both C and C++, and
 * includes nothing. */
#ifndef MF_CPU_ABI_H
#define MF_CPU_ABI_H

enum {
    MF_CPU_WARP_SIZE = 32,
    MF_CPU_MAX_THREADS = 1024,
    MF_CPU_MAX_SHARED_BYTES = 227 * 1024
};

typedef struct mf_cpu_block mf_cpu_block;

/* What the lanes of a warp brought to one operation. */
typedef struct mf_cpu_votes {
    unsigned lanes;                              /* those that took part */
    unsigned long long values[MF_CPU_WARP_SIZE]; /* zero for the others */
} mf_cpu_votes;

/* The block that a worker is running. `rank` is the caller's linear thread index. Other threads of
 * the block may run during any of these calls. */
struct mf_cpu_block {
    const void *arguments;
    unsigned grid_size[3];
    unsigned size[3];
    unsigned index[3];
    unsigned first_thread[3];
    int interleaved; /* a thread has waited, so each of the rest gets a call of its own */

    /* Waits for all threads that have not ended. Gives how many brought a true predicate. */
    unsigned (*barrier)(mf_cpu_block *block, unsigned rank, int predicate);

    /* Waits for the lanes of `mask` that have not ended; with no mask, until no lane can go on. The
     * result is valid until the thread's next call. */
    const mf_cpu_votes *(*gather)(mf_cpu_block *block, unsigned rank, unsigned mask,
                                  unsigned long long value);

    /* Gives the other threads a turn and lets time pass. Returns the time in nanoseconds. */
    unsigned long long (*pause)(mf_cpu_block *block, unsigned rank, unsigned nanoseconds);

    /* Ends the kernel with a device error. Does not return. */
    void (*fail)(mf_cpu_block *block, unsigned rank, const char *cause);
};

/* An image exports `mf_cpu_kernels`, an array of these that ends with a null name. */
typedef struct mf_cpu_kernel {
    const char *name;
    /* Runs the threads from `first_thread` on, and stops after one that ends interleaved. */
    void (*run)(mf_cpu_block *block);
    const unsigned long long *codes;
    unsigned code_count;
    unsigned max_threads;
} mf_cpu_kernel;

#endif
