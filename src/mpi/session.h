/* One Lua state's part in an MPI job. An error of MPI's own ends the job, with MPI's message. */
#ifndef MF_MPI_SESSION_H
#define MF_MPI_SESSION_H

#include <mpi.h>
#include <stdatomic.h>

#include "mpi/fold.h"

enum {
    MF_GPU_ID_SIZE = 16
};

typedef struct mf_flight mf_flight;

typedef struct mf_flights {
    mf_flight *first;
    mf_flight *last;
} mf_flights;

/* What one rank has started with another. */
typedef struct mf_tally {
    uint64_t sends;
    uint64_t receives;
    uint64_t collectives;
} mf_tally;

typedef struct mf_peer {
    mf_tally mine;
    mf_tally theirs; /* known once it has left */
    bool has_left;
    mf_flights unmatched; /* receives from it that have no message yet */
} mf_peer;

/* It is never freed, since recorded tasks may outlive both the state and MPI. */
typedef struct mf_session {
    MPI_Comm transfers;
    MPI_Comm control;
    MPI_Comm node; /* the ranks of this machine */
    int rank;
    int size;
    int node_rank;
    int node_size;
    char *node_gpus; /* owned: an id for each rank of the node; NULL until they are exchanged */
    mf_folds folds;
    bool has_left;
    atomic_bool abandoned; /* MPI holds memory that the runtime has freed */
    size_t flight_count;
    uint64_t collective_count;
    mf_flights collectives; /* in program order; only the first is under way */
    MPI_Request *farewells; /* owned: one per rank */
    struct mf_session *next;
    mf_peer peers[];
} mf_session;

/* Joins the job, and initialises MPI unless the host has. Every rank must call it. A failure's
 * message is static. */
mf_status mf_session_open(mf_session **out, const char **problem);

/* The session's state is gone. */
void mf_session_close(mf_session *session);

/* Tells the ranks of this machine which GPU this one uses (zeros for none), and fills `node_gpus`.
 * Only the first call does so, and every rank must make it. */
void mf_session_exchange_gpus(mf_session *session, const char id[MF_GPU_ID_SIZE]);

/* Whether MPI takes device pointers. */
bool mf_session_is_cuda_aware(const mf_session *session);

/* Notes which ranks have left. */
void mf_session_listen(mf_session *session);

/* Copies from host or device memory into memory that the caller must free; NULL if none is left. */
void *mf_session_copy(mf_session *session, const void *source, int count, MPI_Datatype type);

/* Ends the whole job. `reason` continues "rank 3 ". */
_Noreturn void mf_session_abort(const mf_session *session, int status, const char *reason);

#endif
