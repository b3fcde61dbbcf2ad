/* Descriptors, awaiters and timeouts from C. A host task that is held stands for a long job. */
#include <poll.h>
#include <time.h>

#include "harness.h"

enum {
    PATIENCE_MILLISECONDS = 60000
};

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

/* Polls an awaiter until it is done or fails, and releases it. */
static mf_status finish(mf_awaiter *awaiter)
{
    int fd = -1;
    mf_status status = mf_awaiter_fd(awaiter, &fd);
    for (bool done = false; status == MF_OK && !done; status = mf_awaiter_poll(awaiter, &done))
        CHECK(is_readable(fd, PATIENCE_MILLISECONDS));
    mf_awaiter_release(awaiter);
    return status;
}

/* An awaiter that has been polled, and must go on waiting. */
static mf_awaiter *suspended(mf_context *context, mf_data *data)
{
    mf_awaiter *awaiter = NULL;
    bool done = true;
    int fd = -1;
    OK(mf_await(context, data, &awaiter));
    OK(mf_awaiter_fd(awaiter, &fd));
    CHECK(is_readable(fd, 0));
    OK(mf_awaiter_poll(awaiter, &done));
    CHECK(!done && !is_readable(fd, 10));
    return awaiter;
}

/* Runs the task once first: loading code would wait for a GPU, and so for the task that is held. */
static void hold(mf_context *context, mf_data *data, tally *counts)
{
    OK(launch_tally(mf_root(context), counts, ON({data, MF_READ_WRITE})));
    OK(mf_sync(context));
    counts->held = true;
    OK(launch_tally(mf_root(context), counts, ON({data, MF_READ_WRITE})));
}

SCENARIO(descriptors, "threads", "makes descriptors readable when the work ends, and no sooner")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    bool idle = true;
    int fd = -1;
    hold(context, data, &counts);
    REFUSED(mf_sync_within(context, 0.01), MF_TIMEOUT, "0.01 s");
    REFUSED(mf_sync_within(context, -1), MF_INVALID_VALUE, "timeout");
    OK(mf_context_fd(context, &fd));
    mf_awaiter *for_all = suspended(context, NULL);
    mf_awaiter *for_data = suspended(context, data);
    mf_awaiter_release(suspended(context, data));
    CHECK(!is_readable(fd, 0));
    counts.held = false;
    OK(finish(for_all));
    OK(finish(for_data));
    CHECK(is_readable(fd, PATIENCE_MILLISECONDS));
    OK(mf_poll(context, &idle));
    CHECK(idle && !is_readable(fd, 10));
    EQUAL(value_of(data), 2);
    mf_data_release(data);
    mf_context_release(context);
}

static double thread_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

SCENARIO(timeout_sleeps, "", "sleeps through a wait with a timeout, and does not spin")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    hold(context, data, &counts);
    double before = thread_seconds();
    REFUSED(mf_sync_within(context, 0.4), MF_TIMEOUT, "");
    CHECK(thread_seconds() - before < 0.1);
    counts.held = false;
    OK(mf_sync_within(context, 60));
    mf_data_release(data);
    mf_context_release(context);
}

SCENARIO(awaiters_cancelled, "threads", "wakes awaiters at a cancel, while their work still runs")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    hold(context, data, &counts);
    mf_awaiter *awaiters[] = {suspended(context, NULL), suspended(context, data)};
    OK(mf_cancel(context));
    REFUSED(finish(awaiters[0]), MF_CANCELLED, "");
    REFUSED(finish(awaiters[1]), MF_CANCELLED, "");
    counts.held = false;
    mf_data_release(data);
    mf_context_release(context);
}

SCENARIO(awaiter_outlives_context, "threads", "wakes an awaiter whose context has been released")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    tally counts = {0};
    hold(context, data, &counts);
    mf_awaiter *awaiter = suspended(context, data);
    counts.held = false;
    mf_data_release(data);
    mf_context_release(context);
    REFUSED(finish(awaiter), MF_INVALID_STATE, "finalized");
}

static void add_and_await(int index, void *context)
{
    mf_data *data = new_data(context, VECTOR(1), 0);
    for (int i = 1; i <= 200; i++) {
        mf_awaiter *awaiter = NULL;
        OK(add(mf_root(context), data, index));
        OK(mf_await(context, i % 2 ? data : NULL, &awaiter));
        OK(finish(awaiter));
        EQUAL(value_of(data), i * index);
    }
    mf_data_release(data);
}

SCENARIO(awaiters_in_threads, "threads", "lets several threads await one context")
{
    mf_context *context = new_context();
    in_threads(4, add_and_await, context);
    mf_context_release(context);
}
