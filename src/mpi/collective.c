/* Collectives, one at a time in program order. MPI leaves a disagreement between ranks undefined,
 * so each rank first sends all others a summary of its call. All check the same summaries: either
 * all fail, and the communicator stays usable, or all move the data. */
#include <inttypes.h>
#include <stdlib.h>

#include "mpi/transfer.h"

static const char *const kind_names[] = {NULL, "allreduce", "broadcast", "gather"};

typedef struct summary {
    int kind;
    int operation;
    int root;
    mf_element_label label;
    int count;
    mf_element_label whole_label; /* of a gather's root */
    int whole_count;
    int on_gpu;
} summary;

enum {
    SUMMARY_WORDS = sizeof(summary) / sizeof(int)
};

/* The scratch memory holds a summary per rank, then a count per rank, then an offset per rank. */
void mf_collective_start(mf_flight *flight)
{
    mf_session *session = flight->transfer->session;
    flight->scratch = calloc((size_t)session->size, sizeof(summary) + 2 * sizeof(int));
    if (!flight->scratch) {
        mf_flight_fail(flight, MF_OUT_OF_MEMORY, "no room to start the transfer");
        return;
    }
    flight->turn.collectives = ++session->collective_count;
    mf_flights_add(&session->collectives, flight);
}

static void show_summary(mf_flight *flight)
{
    const mf_transfer *transfer = flight->transfer;
    summary *summaries = flight->scratch;
    summaries[transfer->session->rank] = (summary){.kind = (int)transfer->kind,
                                                   .operation = (int)transfer->operation,
                                                   .root = transfer->out.peer,
                                                   .label = transfer->out.label,
                                                   .count = transfer->out.count,
                                                   .whole_label = transfer->in.label,
                                                   .whole_count = transfer->in.count,
                                                   .on_gpu = transfer->on_gpu};
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, summaries, SUMMARY_WORDS, MPI_INT,
                   transfer->session->transfers, flight->requests);
}

static void compare(mf_flight *flight, const summary *first, const summary *other, int rank)
{
    if (other->kind != first->kind)
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "collective mismatch: rank 0 calls %s, but rank %d calls %s",
                       kind_names[first->kind], rank, kind_names[other->kind]);
    else if (other->operation != first->operation)
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "operation mismatch: rank 0 asks for %s, but rank %d for %s",
                       mf_operation_names[first->operation - MF_SUM], rank,
                       mf_operation_names[other->operation - MF_SUM]);
    else if (other->root != first->root)
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "root mismatch: rank 0 names %d, but rank %d names %d", first->root, rank,
                       other->root);
    else if (other->label.tag != first->label.tag ||
             (other->count != first->count && first->kind != MF_GATHER))
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "%s mismatch: rank 0 has %d of %s, but rank %d has %d of %s",
                       other->label.tag != first->label.tag ? "type" : "size",
                       first->count / first->label.units, first->label.name, rank,
                       other->count / other->label.units, other->label.name);
}

static void judge(mf_flight *flight)
{
    const summary *summaries = flight->scratch;
    int64_t total = 0;
    for (int rank = 0; rank < flight->transfer->session->size; rank++) {
        compare(flight, summaries, &summaries[rank], rank);
        total += summaries[rank].count;
    }
    const summary *root = &summaries[summaries->root];
    if (root->kind == MF_GATHER &&
        (root->whole_label.tag != root->label.tag || root->whole_count != total))
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "%s mismatch: the ranks give %" PRId64
                       " of %s, but rank %d gathers %d of %s",
                       root->whole_label.tag != root->label.tag ? "type" : "size",
                       total / root->label.units, root->label.name, summaries->root,
                       root->whole_count / root->whole_label.units, root->whole_label.name);
}

/* CUDA-aware MPIs take device pointers in their blocking collectives alone. Those cannot deadlock
 * here, since every rank has sent its summary, and so has reached the call. */
#define COLLECTIVE(flight, blocks, blocking, non_blocking, ...)                                    \
    ((blocks)                                                                                      \
         ? blocking(__VA_ARGS__, (flight)->transfer->session->transfers)                           \
         : non_blocking(__VA_ARGS__, (flight)->transfer->session->transfers, (flight)->requests))

static void move_data(mf_flight *flight)
{
    const mf_transfer *transfer = flight->transfer;
    const mf_side *out = &transfer->out;
    int size = transfer->session->size;
    summary *summaries = flight->scratch;
    int *counts = (int *)(summaries + size);
    int *offsets = counts + size;
    bool blocks = false;
    for (int rank = 0; rank < size; rank++) {
        blocks |= summaries[rank].on_gpu;
        counts[rank] = summaries[rank].count;
        offsets[rank] =
            rank && transfer->kind == MF_GATHER ? offsets[rank - 1] + counts[rank - 1] : 0;
    }
    MPI_Datatype type = mf_element_datatype(out->type);
    if (transfer->kind == MF_GATHER)
        COLLECTIVE(flight, blocks, MPI_Gatherv, MPI_Igatherv, flight->outgoing, out->count, type,
                   flight->incoming, counts, offsets, type, out->peer);
    else if (out->count && transfer->kind == MF_BROADCAST)
        COLLECTIVE(flight, blocks, MPI_Bcast, MPI_Ibcast, flight->outgoing, out->count, type,
                   out->peer);
    else if (size == 1)
        mf_fold_alone(transfer->operation, out->type, flight->outgoing, out->count);
    else if (out->count)
        COLLECTIVE(flight, blocks, MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, flight->outgoing,
                   out->count, type,
                   mf_fold_choose(&transfer->session->folds, transfer->operation, out->type));
}

static bool is_complete(mf_flight *flight)
{
    int done;
    MPI_Test(flight->requests, &done, MPI_STATUS_IGNORE);
    return done;
}

/* Takes the first collective as far as it goes, and says whether it is over. */
static bool drive(mf_flight *flight)
{
    if (!flight->has_agreed) {
        if (flight->requests[0] == MPI_REQUEST_NULL)
            show_summary(flight);
        if (!is_complete(flight))
            return false;
        flight->has_agreed = true;
        judge(flight);
        if (flight->status == MF_OK)
            move_data(flight);
    }
    return is_complete(flight);
}

bool mf_collective_poll(mf_flight *flight)
{
    mf_flights *queue = &flight->transfer->session->collectives;
    while (flight->is_queued && drive(queue->first))
        mf_flights_remove(queue, queue->first);
    return !flight->is_queued;
}

void mf_collective_give_up(mf_flight *flight)
{
    mf_session *session = flight->transfer->session;
    for (int rank = 0; rank < session->size && flight->is_queued; rank++) {
        const mf_peer *peer = &session->peers[rank];
        if (!peer->has_left || peer->theirs.collectives >= flight->turn.collectives)
            continue;
        mf_flights_remove(&session->collectives, flight);
        mf_flight_fail(flight, MF_INVALID_STATE,
                       "rank %d has ended without the %s that rank %d waits for", rank,
                       kind_names[flight->transfer->kind], session->rank);
        /* A collective cannot be cancelled, so MPI keeps the summaries. */
        if (flight->requests[0] != MPI_REQUEST_NULL)
            flight->scratch = NULL;
    }
}
