/* Facts about the host. */
#ifndef MF_CPU_MACHINE_H
#define MF_CPU_MACHINE_H

#include "base/text.h"

/* The cores that the process may use, as they were at the first call. */
unsigned mf_cpu_cores(void);

/* The bytes that all CPU devices together may hold. */
uint64_t mf_cpu_capacity(void);

/* The processor's name, and a hash of all that -march=native depends on. */
const char *mf_cpu_model(void);
uint64_t mf_cpu_features(void);

/* Linux's names for what the processor can do, with spaces between them. */
const char *mf_cpu_extensions(void);

/* Gives the thread IEEE arithmetic, whatever mode it inherited from the host's thread. */
void mf_cpu_reset_arithmetic(void);

#endif
