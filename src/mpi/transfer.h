/* A transfer is a task, and a flight is one run of it. A flight never waits for another rank: it
 * starts non-blocking operations, and is polled until they are complete. All memory is contiguous.
 */
#ifndef MF_MPI_TRANSFER_H
#define MF_MPI_TRANSFER_H

#include "binding/objects/foreign_task.h"
#include "mpi/session.h"

typedef enum mf_transfer_kind {
    MF_MESSAGE, /* a send, a receive or both */
    MF_ALLREDUCE,
    MF_BROADCAST,
    MF_GATHER
} mf_transfer_kind;

/* What ranks compare to tell whether their elements agree. An mf_type beyond MF_TOKEN may differ
 * between ranks, so the tag of such a type is a hash of its name. */
typedef struct mf_element_label {
    int tag;
    int units; /* of what MPI moves, in one element */
    char name[56];
} mf_element_label;

/* The data that goes out or comes in. Elements that MPI lacks move as bytes, or as components. */
typedef struct mf_side {
    bool is_used;
    mf_element_label label;
    mf_type type; /* of the units that MPI moves */
    int count;    /* of those */
    int peer;     /* or the root */
} mf_side;

/* The first access is that of `out`, if it is used, and the next that of `in`. Allreduce and
 * broadcast work in place, on `out`. */
typedef struct mf_transfer {
    mf_foreign_task task;
    mf_session *session;
    mf_transfer_kind kind;
    mf_reduction operation;
    bool on_gpu; /* the pointers are a device's */
    mf_side out;
    mf_side in;
    mf_flight *flights;
} mf_transfer;

struct mf_flight {
    const mf_transfer *transfer;
    void *const *pointers; /* borrowed from the run */
    mf_flight *sibling;    /* of the same transfer */
    mf_flight *next;       /* in a queue of the session's */
    bool is_queued;
    void *outgoing;
    void *incoming;
    void *copy;    /* owned: what is sent, if that overlaps what is received */
    void *scratch; /* owned */
    MPI_Request requests[2];
    mf_tally turn; /* its places among the session's sends, receives and collectives, from 1 */
    bool has_agreed;
    unsigned polls;
    double deadline; /* 0 unless the context is closing */
    mf_status status;
    char problem[MF_FOREIGN_PROBLEM_SIZE];
};

/* Ends with NULL. */
extern const char *const mf_element_names[];

/* The functions of every transfer. */
extern const mf_foreign_task mf_transfer_task;

MPI_Datatype mf_element_datatype(mf_type type);

/* Sets what the flight ends with, unless it has failed already. */
__attribute__((format(printf, 3, 4))) void mf_flight_fail(mf_flight *flight, mf_status status,
                                                          const char *format, ...);

void mf_flights_add(mf_flights *queue, mf_flight *flight);
void mf_flights_remove(mf_flights *queue, mf_flight *flight);

/* `start` queues the flight or fails it, `poll` says whether it is over, and `give_up` fails what
 * waits for a rank that has left. */
void mf_message_start(mf_flight *flight);
bool mf_message_poll(mf_flight *flight);
void mf_message_give_up(mf_flight *flight);
void mf_collective_start(mf_flight *flight);
bool mf_collective_poll(mf_flight *flight);
void mf_collective_give_up(mf_flight *flight);

#endif
