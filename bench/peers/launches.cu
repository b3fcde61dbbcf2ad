/* Hand-written CUDA for the cases that measure the cost of a task: a launch loop on one stream, or
 * a graph that is built once, outside the timing, and replayed. Both use the driver API, which is
 * the cheaper one. */
#include "graph.cuh"

/* One tiny kernel with its arguments, ready to be launched or to become a node. */
template <typename... Parameters>
class Call
{
  public:
    explicit Call(void (*kernel)(Parameters...))
    {
        stream(); /* makes the context current */
        CHECK(cudaGetFuncBySymbol(&function, (const void *)kernel));
    }

    void launch_on(CUstream where, Parameters... arguments) const
    {
        void *pointers[] = {&arguments...};
        CHECK(cuLaunchKernel(function, 1, 1, 1, TINY, 1, 1, 0, where, pointers, nullptr));
    }

    void launch(Parameters... arguments) const
    {
        launch_on(stream(), arguments...);
    }

    CUgraphNode add(CUgraph graph, const std::vector<CUgraphNode> &after,
                    Parameters... arguments) const
    {
        void *pointers[] = {&arguments...};
        CUDA_KERNEL_NODE_PARAMS parameters = describe(pointers);
        CUgraphNode node;
        CHECK(cuGraphAddKernelNode(&node, graph, after.empty() ? nullptr : after.data(),
                                   after.size(), &parameters));
        return node;
    }

    void update(CUgraphExec executable, CUgraphNode node, Parameters... arguments) const
    {
        void *pointers[] = {&arguments...};
        CUDA_KERNEL_NODE_PARAMS parameters = describe(pointers);
        CHECK(cuGraphExecKernelNodeSetParams(executable, node, &parameters));
    }

  private:
    CUDA_KERNEL_NODE_PARAMS describe(void **pointers) const
    {
        return {function, 1, 1, 1, TINY, 1, 1, 0, pointers, nullptr, nullptr, nullptr};
    }

    CUfunction function;
};

namespace
{

Result chain_root(const Job &job)
{
    TinyBuffers data(2);
    Call step(axpy);
    long tasks = job.number("length") * job.number("repeats");
    double seconds = median_seconds(job, [&] {
        for (long task = 0; task < tasks; task++)
            step.launch(TINY, chain_rate(task, false), data[task % 2], data[1 - task % 2]);
        wait_for_stream();
    });
    return {seconds / tasks, data.checksums()};
}

Result never_repeats(const Job &job)
{
    TinyBuffers data(2);
    decltype(Call(axpy)) steps[] = {Call(axpy), Call(axpy_mirrored)};
    Random random;
    long tasks = job.number("tasks");
    double seconds = median_seconds(job, [&] {
        for (long task = 0; task < tasks; task++) {
            steps[random.next() % 2].launch(TINY, chain_rate(task, false), data[task % 2],
                                            data[1 - task % 2]);
        }
        wait_for_stream();
    });
    return {seconds / tasks, data.checksums()};
}

Result stencil_root(const Job &job)
{
    TinyBuffers data(2 * WIDTH);
    Call task(blend);
    long steps = job.number("steps") * job.number("repeats");
    double seconds = median_seconds(job, [&] {
        for (long step = 0; step < steps; step++) {
            for (int column = 0; column < WIDTH; column++) {
                task.launch(TINY, data[cell(step, column - 1)], data[cell(step, column)],
                            data[cell(step, column + 1)], data[cell(step + 1, column)]);
            }
        }
        wait_for_stream();
    });
    return {seconds / (steps * WIDTH), data.checksums()};
}

void work_on_two_streams()
{
    TinyBuffers data(4);
    Call step(axpy);
    CUstream second;
    CHECK(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    for (int task = 0; task < 1000; task++) {
        step.launch(TINY, RATE, data[0], data[1]);
        step.launch_on(second, TINY, RATE, data[2], data[3]);
    }
    CHECK(cuCtxSynchronize());
    CHECK(cuStreamDestroy(second));
}

__global__ void whole_chain(int length, double *x, double *y)
{
    double xi = x[threadIdx.x];
    double yi = y[threadIdx.x];
#pragma unroll 10
    for (int task = 0; task < length; task += 2) {
        yi += RATE * xi;
        xi -= RATE * yi;
    }
    x[threadIdx.x] = xi;
    y[threadIdx.x] = yi;
}

Result fused_chain_replay(const Job &job)
{
    TinyBuffers data(2);
    int length = job.number("length");
    Graph graph;
    Call chain(whole_chain);
    chain.add(graph.handle, {}, length, data[0], data[1]);
    return {graph.time_replays(job, [](CUgraphExec) {}) / length, data.checksums()};
}

Result chain_replay(const Job &job)
{
    if (job.has("fused"))
        return fused_chain_replay(job);
    TinyBuffers data(2);
    if (job.has("streams"))
        work_on_two_streams();
    Call step(job.has("mirrored") ? axpy_mirrored : axpy);
    long length = job.number("length");
    bool drift = job.has("drift");
    Graph graph;
    std::vector<CUgraphNode> nodes;
    for (long task = 0; task < length; task++) {
        std::vector<CUgraphNode> after(nodes.end() - (task > 0), nodes.end());
        nodes.push_back(step.add(graph.handle, after, TINY, chain_rate(task, false), data[task % 2],
                                 data[1 - task % 2]));
    }
    long submitted = 0;
    double seconds = graph.time_replays(job, [&](CUgraphExec executable) {
        for (long task = 0; drift && task < length; task++) {
            step.update(executable, nodes[task], TINY, chain_rate(submitted++, true),
                        data[task % 2], data[1 - task % 2]);
        }
    });
    return {seconds / length, data.checksums()};
}

/* The tasks that wrote a task's inputs are also those that read the buffer it overwrites. */
Result stencil_replay(const Job &job)
{
    TinyBuffers data(2 * WIDTH);
    Call task(blend);
    long steps = job.number("steps");
    Graph graph;
    CUgraphNode writers[2 * WIDTH] = {};
    for (long step = 0; step < steps; step++) {
        for (int column = 0; column < WIDTH; column++) {
            int left = cell(step, column - 1);
            int middle = cell(step, column);
            int right = cell(step, column + 1);
            int target = cell(step + 1, column);
            std::vector<CUgraphNode> after;
            if (step > 0)
                after = {writers[left], writers[middle], writers[right]};
            writers[target] = task.add(graph.handle, after, TINY, data[left], data[middle],
                                       data[right], data[target]);
        }
    }
    double seconds = graph.time_replays(job, [](CUgraphExec) {});
    return {seconds / (steps * WIDTH), data.checksums()};
}

Result launch_and_get(const Job &job)
{
    Buffer total(1);
    double *pinned;
    CHECK(cudaMallocHost((void **)&pinned, sizeof(double)));
    CUfunction function;
    CHECK(cudaGetFuncBySymbol(&function, (const void *)accumulate));
    double step = 1;
    double *target = total;
    void *arguments[] = {&step, &target};
    long rounds = job.number("rounds");
    double seen = 0;
    double seconds = median_seconds(job, [&] {
        for (long round = 0; round < rounds; round++) {
            CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream(), arguments, nullptr));
            CHECK(cuMemcpyDtoHAsync(pinned, (CUdeviceptr)target, sizeof(double), stream()));
            CHECK(cuStreamSynchronize(stream()));
            seen += *pinned;
        }
    });
    CHECK(cudaFreeHost(pinned));
    return {seconds / rounds, {seen}};
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"chain_root", chain_root},
                  {"never_repeats", never_repeats},
                  {"stencil_root", stencil_root},
                  {"chain_scope", chain_replay},
                  {"chain_relaunch", chain_replay},
                  {"lua_chain", chain_replay},
                  {"stencil_scope", stencil_replay},
                  {"launch_and_get", launch_and_get}});
}
