/* A CUDA graph that is instantiated outside the timing. */
#pragma once

#include "device.cuh"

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
