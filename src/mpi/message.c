/* Sends and receives. Between two ranks, the n-th send meets the n-th receive. A message's tag is
 * its element type, and a receive looks at it before taking it, so a mismatch overruns nothing. */
#include <stdlib.h>

#include "mpi/transfer.h"

enum {
    SEND,
    RECEIVE
};

void mf_message_start(mf_flight *flight)
{
    const mf_side *out = &flight->transfer->out;
    const mf_side *in = &flight->transfer->in;
    mf_session *session = flight->transfer->session;
    if (out->is_used) {
        flight->turn.sends = ++session->peers[out->peer].mine.sends;
        MPI_Isend(flight->outgoing, out->count, mf_element_datatype(out->type), out->peer,
                  out->label.tag, session->transfers, &flight->requests[SEND]);
    }
    if (in->is_used) {
        flight->turn.receives = ++session->peers[in->peer].mine.receives;
        mf_flights_add(&session->peers[in->peer].unmatched, flight);
    }
}

/* A message that does not fit is taken all the same, so that its sender goes on. */
static void receive(mf_flight *flight, MPI_Message *message, MPI_Status *envelope)
{
    const mf_side *in = &flight->transfer->in;
    const mf_session *session = flight->transfer->session;
    int tag = envelope->MPI_TAG;
    mf_type type = tag < MF_TOKEN ? (mf_type)tag : MF_U8;
    int count;
    MPI_Get_count(envelope, mf_element_datatype(type), &count);
    bool same_type = tag == in->label.tag;
    if (!same_type || count != in->count) {
        const char *name = tag < MF_TOKEN ? mf_element_names[tag] : "bytes of another type";
        mf_flight_fail(flight, MF_INVALID_VALUE,
                       "%s mismatch: rank %d sends %d %s%s, but rank %d receives %d of %s",
                       same_type ? "size" : "type", in->peer,
                       same_type ? count / in->label.units : count,
                       same_type || tag < MF_TOKEN ? "of " : "", same_type ? in->label.name : name,
                       session->rank, in->count / in->label.units, in->label.name);
        flight->scratch = calloc((size_t)count + 1, sizeof(uint64_t));
        if (!flight->scratch)
            mf_session_abort(session, EXIT_FAILURE, "has no room for a message of the wrong size");
        flight->incoming = flight->scratch;
    }
    MPI_Imrecv(flight->incoming, count, mf_element_datatype(type), message,
               &flight->requests[RECEIVE]);
}

/* Gives the next message from a rank, if one has come, to the oldest receive from it. */
static bool match(mf_session *session, int rank)
{
    int found;
    MPI_Message message;
    MPI_Status envelope;
    MPI_Improbe(rank, MPI_ANY_TAG, session->transfers, &found, &message, &envelope);
    if (found) {
        mf_flight *flight = session->peers[rank].unmatched.first;
        mf_flights_remove(&session->peers[rank].unmatched, flight);
        receive(flight, &message, &envelope);
    }
    return found;
}

bool mf_message_poll(mf_flight *flight)
{
    while (flight->is_queued)
        if (!match(flight->transfer->session, flight->transfer->in.peer))
            return false;
    int done;
    MPI_Status statuses[2];
    MPI_Testall(2, flight->requests, &done, statuses);
    return done;
}

void mf_message_give_up(mf_flight *flight)
{
    const mf_transfer *transfer = flight->transfer;
    mf_session *session = transfer->session;
    mf_peer *source = &session->peers[transfer->in.peer];
    const mf_peer *target = &session->peers[transfer->out.peer];
    if (flight->is_queued && source->has_left && source->theirs.sends < flight->turn.receives) {
        mf_flights_remove(&source->unmatched, flight);
        mf_flight_fail(flight, MF_INVALID_STATE,
                       "rank %d has ended without sending what rank %d waits for",
                       transfer->in.peer, session->rank);
    }
    if (flight->requests[SEND] != MPI_REQUEST_NULL && target->has_left &&
        target->theirs.receives < flight->turn.sends) {
        MPI_Request_free(&flight->requests[SEND]);
        mf_flight_fail(flight, MF_INVALID_STATE,
                       "rank %d has ended without receiving what rank %d sends", transfer->out.peer,
                       session->rank);
    }
}
