/* Joining and leaving the job. No rank may wait for one that has ended: a rank that fails aborts
 * the job, and one that just ends tells each other rank what it has started with it. Whoever waits
 * for more than that fails. */
#include "mpi/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    FAREWELL_TAG,
    COPY_TAG
};

enum {
    TALLY_WORDS = sizeof(mf_tally) / sizeof(uint64_t),
    NAP_NANOSECONDS = 200000,
    MOST_NAPS_FOR_OUTPUT = 2500
};

/* An extension of Open MPI and MPICH; the address is null elsewhere. */
__attribute__((weak)) int MPIX_Query_cuda_support(void);

/* The process that initialised MPI, or 0 if the host did. */
static pid_t initialiser;

/* Keeps the sessions reachable. */
static _Atomic(mf_session *) sessions;

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

/* On an abort, MPICH's launcher drops whatever it has not yet read from a rank's pipes. */
static void wait_until_read(int pipe)
{
    int unread;
    for (int i = 0; i < MOST_NAPS_FOR_OUTPUT && ioctl(pipe, FIONREAD, &unread) == 0 && unread; i++)
        nap();
}

void mf_session_abort(const mf_session *session, int status, const char *reason)
{
    fflush(stdout);
    fprintf(stderr, "moonflow: rank %d %s, which ends the job\n", session->rank, reason);
    wait_until_read(STDOUT_FILENO);
    wait_until_read(STDERR_FILENO);
    MPI_Abort(MPI_COMM_WORLD, status);
    _exit(status);
}

static void leave(mf_session *session)
{
    if (session->has_left)
        return;
    if (session->flight_count)
        mf_session_abort(session, EXIT_FAILURE, "has ended in the middle of a transfer");
    session->has_left = true;
    for (int rank = 0; rank < session->size; rank++) {
        mf_tally *tally = &session->peers[rank].mine;
        tally->collectives = session->collective_count;
        MPI_Isend(tally, TALLY_WORDS, MPI_UINT64_T, rank, FAREWELL_TAG, session->control,
                  &session->farewells[rank]);
    }
}

void mf_session_listen(mf_session *session)
{
    for (;;) {
        int found;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, FAREWELL_TAG, session->control, &found, &status);
        if (!found)
            return;
        mf_peer *peer = &session->peers[status.MPI_SOURCE];
        MPI_Recv(&peer->theirs, TALLY_WORDS, MPI_UINT64_T, status.MPI_SOURCE, FAREWELL_TAG,
                 session->control, MPI_STATUS_IGNORE);
        peer->has_left = true;
    }
}

/* MPI calls this at the start of MPI_Finalize, whoever calls that. */
static int finish(MPI_Comm self, int key, void *value, void *unused)
{
    (void)self;
    (void)key;
    (void)unused;
    mf_session *session = value;
    leave(session);
    for (int rank = 0; rank < session->size; rank++) {
        const mf_peer *peer = &session->peers[rank];
        for (mf_session_listen(session); !peer->has_left; mf_session_listen(session))
            nap();
        if (peer->theirs.sends > peer->mine.receives)
            fprintf(stderr, "moonflow: rank %d has ended without receiving all that rank %d sent\n",
                    session->rank, rank);
    }
    for (int rank = 0; rank < session->size; rank++)
        MPI_Wait(&session->farewells[rank], MPI_STATUS_IGNORE);
    mf_folds_close(&session->folds);
    MPI_Comm_free(&session->node);
    MPI_Comm_free(&session->transfers);
    MPI_Comm_free(&session->control);
    return MPI_SUCCESS;
}

static void end_process(int status, void *unused)
{
    (void)unused;
    int finalized;
    MPI_Finalized(&finalized);
    if (finalized || getpid() != initialiser)
        return;
    const mf_session *session = sessions;
    if (status != EXIT_SUCCESS && session && session->size > 1)
        mf_session_abort(session, status, "has failed");
    MPI_Finalize();
}

/* If this library initialised MPI, the rank leaves at the process's exit instead, when the exit
 * status shows whether the script failed. */
void mf_session_close(mf_session *session)
{
    if (!initialiser)
        leave(session);
}

static mf_status initialise(const char **problem)
{
    int finalized;
    int initialised;
    int level;
    MPI_Finalized(&finalized);
    MPI_Initialized(&initialised);
    *problem = "MPI has been finalized";
    if (finalized)
        return MF_INVALID_STATE;
    if (initialised)
        return MF_OK;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    initialiser = getpid();
    *problem = "no room for an exit handler";
    return on_exit(end_process, NULL) == 0 ? MF_OK : MF_OUT_OF_MEMORY;
}

static void connect_ranks(mf_session *session)
{
    int key;
    MPI_Comm_dup(MPI_COMM_WORLD, &session->control);
    MPI_Comm_set_errhandler(session->control, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_dup(session->control, &session->transfers);
    MPI_Comm_rank(session->control, &session->rank);
    MPI_Comm_split_type(session->control, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &session->node);
    MPI_Comm_rank(session->node, &session->node_rank);
    MPI_Comm_size(session->node, &session->node_size);
    mf_folds_open(&session->folds);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, session);
    MPI_Comm_free_keyval(&key);
}

mf_status mf_session_open(mf_session **out, const char **problem)
{
    mf_status status = initialise(problem);
    if (status != MF_OK)
        return status;
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    mf_session *session = calloc(1, sizeof *session + (size_t)size * sizeof(mf_peer));
    MPI_Request *farewells = calloc((size_t)size, sizeof(MPI_Request));
    if (!session || !farewells) {
        free(session);
        free(farewells);
        *problem = "no room for the table of ranks";
        return MF_OUT_OF_MEMORY;
    }
    session->size = size;
    session->farewells = farewells;
    connect_ranks(session);
    session->next = atomic_exchange(&sessions, session);
    *out = session;
    return MF_OK;
}

void mf_session_exchange_gpus(mf_session *session, const char id[MF_GPU_ID_SIZE])
{
    if (session->node_gpus)
        return;
    session->node_gpus = calloc((size_t)session->node_size, MF_GPU_ID_SIZE);
    if (!session->node_gpus)
        mf_session_abort(session, EXIT_FAILURE, "has no room for the table of GPUs");
    MPI_Allgather(id, MF_GPU_ID_SIZE, MPI_BYTE, session->node_gpus, MF_GPU_ID_SIZE, MPI_BYTE,
                  session->node);
}

/* Whether MPI has a boolean control variable of this name, and it is false. */
static bool is_switched_off(const char *name)
{
    int level;
    int index;
    int count;
    MPI_T_cvar_handle handle;
    uint64_t value = 0; /* room for a boolean of any size */
    /* Open MPI takes the level that is asked for here as that of the whole process. */
    MPI_Query_thread(&level);
    if (MPI_T_init_thread(level, &level) != MPI_SUCCESS)
        return false;
    bool known = MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS &&
                 MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS;
    if (known) {
        known = count == 1 && MPI_T_cvar_read(handle, &value) == MPI_SUCCESS;
        MPI_T_cvar_handle_free(&handle);
    }
    MPI_T_finalize();
    return known && value == 0;
}

/* Open MPI 4 answers the query by how it was built, even if its settings switch CUDA off. */
bool mf_session_is_cuda_aware(const mf_session *session)
{
    return !session->has_left && MPIX_Query_cuda_support && MPIX_Query_cuda_support() &&
           !is_switched_off("opal_cuda_support");
}

void *mf_session_copy(mf_session *session, const void *source, int count, MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    void *copy = malloc((size_t)count * (size_t)size);
    if (copy)
        MPI_Sendrecv(source, count, type, session->rank, COPY_TAG, copy, count, type, session->rank,
                     COPY_TAG, session->control, MPI_STATUS_IGNORE);
    return copy;
}
