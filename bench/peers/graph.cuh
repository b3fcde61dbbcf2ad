/* A CUDA graph that is instantiated outside the timing. */
#pragma once

#include "device.cuh"

template <typename Body>
void capture_into(CUgraph graph, Body body)
{
    CHECK(cudaStreamBeginCaptureToGraph(stream(), graph, nullptr, nullptr, 0,
                                        cudaStreamCaptureModeRelaxed));
    body();
    CHECK(cudaStreamEndCapture(stream(), &graph));
}

struct Graph {
    CUgraph handle; /* owned */

    Graph()
    {
        CHECK(cudaGraphCreate(&handle, 0));
    }

    Graph(const Graph &) = delete;

    ~Graph()
    {
        CHECK(cudaGraphDestroy(handle));
    }

    /* Adds what `body` launches. */
    template <typename Body>
    void capture(Body body) const
    {
        capture_into(handle, body);
    }

    /* Adds a WHILE node that repeats what `body` launches. `body` is given the node's condition,
     * which is true at the start of each launch. */
    template <typename Body>
    void add_while(Body body) const
    {
        cudaGraphNodeParams parameters = {};
        parameters.type = cudaGraphNodeTypeConditional;
        parameters.conditional.type = cudaGraphCondTypeWhile;
        parameters.conditional.size = 1;
        CHECK(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, handle, 1,
                                               cudaGraphCondAssignDefault));
        cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
        CHECK(cudaGraphAddNode(&node, handle, nullptr, nullptr, 0, &parameters));
#else
        CHECK(cudaGraphAddNode(&node, handle, nullptr, 0, &parameters));
#endif
        capture_into(parameters.conditional.phGraph_out[0],
                     [&] { body(parameters.conditional.handle); });
    }

    /* Seconds per launch, over the job's `repeats`; `prepare` runs before each. */
    template <typename Prepare>
    double time_replays(const Job &job, Prepare prepare) const
    {
        CUgraphExec executable;
        CHECK(cudaGraphInstantiateWithFlags(&executable, handle, 0));
        long repeats = job.number("repeats");
        double seconds = median_seconds(job, [&] {
            for (long k = 0; k < repeats; k++) {
                prepare(executable);
                CHECK(cuGraphLaunch(executable, stream()));
            }
            wait_for_stream();
        });
        CHECK(cudaGraphExecDestroy(executable));
        return seconds / repeats;
    }
};

struct Executable {
    CUgraphExec handle; /* owned */

    explicit Executable(const Graph &graph)
    {
        CHECK(cudaGraphInstantiateWithFlags(&handle, graph.handle, 0));
    }

    Executable(const Executable &) = delete;

    ~Executable()
    {
        CHECK(cudaGraphExecDestroy(handle));
    }

    /* Launches it `count` times, and waits. */
    void run(long count) const
    {
        for (long k = 0; k < count; k++)
            CHECK(cuGraphLaunch(handle, stream()));
        wait_for_stream();
    }
};
