/* Interrupting a wait. No signal handler is installed: the caller of a wait sets, for its thread, a
 * function that tells whether the host's own handler has asked it to stop. */
#ifndef MF_BASE_INTERRUPT_H
#define MF_BASE_INTERRUPT_H

#include <stdbool.h>

#include "base/error.h"

typedef bool (*mf_interrupt_test)(void);

/* Sets this thread's test, or none with NULL, and gives the one before. */
mf_interrupt_test mf_interrupt_watch(mf_interrupt_test test);

/* Whether this thread has a test. */
bool mf_interruptible(void);

/* Whether it has one that says to stop. */
bool mf_interrupted(void);

/* The failure of a wait that has given up. */
mf_status mf_fail_interrupted(void);

#endif
