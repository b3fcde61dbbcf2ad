/* Starting, polling and ending flights, whatever their kind. */
#include "mpi/transfer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/element_types.h"

enum {
    POLLS_PER_LOOK = 1024,
    CLOSING_SECONDS = 5
};

#define NAME(enumerator, name, ...) #name,
#define DATATYPE(enumerator, name, type, least, most, datatype) datatype,

const char *const mf_element_names[] = {MF_ELEMENT_TYPES(NAME) NULL};

MPI_Datatype mf_element_datatype(mf_type type)
{
    const MPI_Datatype datatypes[] = {MF_ELEMENT_TYPES(DATATYPE)};
    return datatypes[type];
}

void mf_flight_fail(mf_flight *flight, mf_status status, const char *format, ...)
{
    if (flight->status != MF_OK)
        return;
    flight->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(flight->problem, sizeof flight->problem, format, arguments);
    va_end(arguments);
}

void mf_flights_add(mf_flights *queue, mf_flight *flight)
{
    *(queue->last ? &queue->last->next : &queue->first) = flight;
    queue->last = flight;
    flight->is_queued = true;
}

void mf_flights_remove(mf_flights *queue, mf_flight *flight)
{
    mf_flight *previous = NULL;
    for (mf_flight *other = queue->first; other != flight; other = other->next)
        previous = other;
    *(previous ? &previous->next : &queue->first) = flight->next;
    if (queue->last == flight)
        queue->last = previous;
    flight->is_queued = false;
}

static uintptr_t end_of(const void *memory, const mf_side *side)
{
    int size;
    MPI_Type_size(mf_element_datatype(side->type), &size);
    return (uintptr_t)memory + (size_t)side->count * (size_t)size;
}

/* MPI forbids one operation to read what another writes. */
static bool separate_sides(mf_flight *flight)
{
    const mf_side *out = &flight->transfer->out;
    const mf_side *in = &flight->transfer->in;
    if (!out->count || !in->count || end_of(flight->outgoing, out) <= (uintptr_t)flight->incoming ||
        end_of(flight->incoming, in) <= (uintptr_t)flight->outgoing)
        return true;
    flight->copy = mf_session_copy(flight->transfer->session, flight->outgoing, out->count,
                                   mf_element_datatype(out->type));
    flight->outgoing = flight->copy;
    return flight->copy != NULL;
}

/* NULL if there is no memory for it. */
static mf_flight *take_off(mf_transfer *transfer, void *const *pointers)
{
    mf_flight *flight = malloc(sizeof *flight);
    if (!flight)
        return NULL;
    *flight = (mf_flight){.transfer = transfer,
                          .pointers = pointers,
                          .sibling = transfer->flights,
                          .outgoing = transfer->out.is_used ? pointers[0] : NULL,
                          .incoming = transfer->in.is_used ? pointers[transfer->out.is_used] : NULL,
                          .requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL}};
    if (!separate_sides(flight)) {
        free(flight);
        return NULL;
    }
    transfer->flights = flight;
    transfer->session->flight_count++;
    (transfer->kind == MF_MESSAGE ? mf_message_start : mf_collective_start)(flight);
    return flight;
}

static mf_status land(mf_transfer *transfer, mf_flight *flight, mf_foreign_call *call)
{
    mf_flight **link = &transfer->flights;
    while (*link != flight)
        link = &(*link)->sibling;
    *link = flight->sibling;
    transfer->session->flight_count--;
    mf_status status = flight->status;
    if (status != MF_OK)
        memcpy(call->problem, flight->problem, sizeof call->problem);
    free(flight->copy);
    free(flight->scratch);
    free(flight);
    return status;
}

/* Fails the flight if its peer has left. While the context closes it also gives the flight a
 * deadline, since a script that failed cannot be told from one that only did not wait. */
static void look_around(mf_flight *flight, bool closing)
{
    mf_session *session = flight->transfer->session;
    mf_session_listen(session);
    (flight->transfer->kind == MF_MESSAGE ? mf_message_give_up : mf_collective_give_up)(flight);
    if (closing && flight->deadline == 0)
        flight->deadline = MPI_Wtime() + CLOSING_SECONDS;
    if (closing && MPI_Wtime() > flight->deadline)
        mf_session_abort(session, EXIT_FAILURE, "has ended with a transfer that no rank answers");
}

static mf_status refuse(mf_foreign_call *call, mf_status status, const char *problem)
{
    snprintf(call->problem, sizeof call->problem, "%s", problem);
    return status;
}

static mf_status advance(mf_foreign_task *task, mf_foreign_call *call)
{
    mf_transfer *transfer = (mf_transfer *)task;
    mf_session *session = transfer->session;
    if (session->has_left)
        return refuse(call, MF_INVALID_STATE, "MPI has been finalized");
    if (session->abandoned)
        mf_session_abort(session, EXIT_FAILURE, "has ended a context in the middle of a transfer");
    mf_flight *flight = transfer->flights;
    while (flight && flight->pointers != call->pointers)
        flight = flight->sibling;
    if (!flight)
        flight = take_off(transfer, call->pointers);
    if (!flight)
        return refuse(call, MF_OUT_OF_MEMORY, "no room to start the transfer");
    if (++flight->polls % POLLS_PER_LOOK == 0)
        look_around(flight, call->closing);
    call->done = (transfer->kind == MF_MESSAGE ? mf_message_poll : mf_collective_poll)(flight);
    return call->done ? land(transfer, flight, call) : MF_OK;
}

static void drop(mf_foreign_task *task)
{
    const mf_transfer *transfer = (mf_transfer *)task;
    if (transfer->flights)
        transfer->session->abandoned = true;
}

const mf_foreign_task mf_transfer_task = {advance, drop};
