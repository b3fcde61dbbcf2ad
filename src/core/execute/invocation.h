/* Calls of a C host task from a stream or a graph. */
#ifndef MF_CORE_EXECUTE_INVOCATION_H
#define MF_CORE_EXECUTE_INVOCATION_H

#include "core/state/failure.h"

/* The arguments of a host task's record. */
typedef struct mf_host_call {
    mf_host_function function;
    void *payload;
    mf_account *account; /* the context's; filled in at the launch */
    void *pointers[MF_MAX_ARGUMENTS];
} mf_host_call;

/* One call, from a host task's composed arguments. It does not keep the payload. */
mf_status mf_invocation_create(mf_context *context, const void *arguments, size_t size,
                               mf_object **out);

/* What the back end calls, with an invocation. */
void mf_invoke(void *argument);

/* Puts into a host task's arguments the account that its failure goes to. */
void mf_invocation_charge(char *arguments, const mf_account *account);

#endif
