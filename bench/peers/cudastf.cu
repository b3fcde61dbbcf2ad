/* CUDASTF on the benchmark's work, in its cheapest form: `cuda_kernel` tasks that are ordered by
 * tokens, on buffers that are already on the device. A job's `form` picks one stream_ctx for
 * everything, or one graph_ctx a scope, which share their executables and do not block. */
#include <cuda/experimental/stf.cuh>

#include "device.cuh"

namespace stf = cuda::experimental::stf;

namespace
{

/* A context with one token for each buffer. */
template <typename Context>
struct Flow {
    Context context;
    std::vector<decltype(context.token())> tokens;

    Flow(Context opened, size_t count) : context(std::move(opened))
    {
        for (size_t i = 0; i < count; i++)
            tokens.push_back(context.token());
    }

    template <typename Kernel, typename... Arguments, typename... Accesses>
    void submit(Kernel kernel, int blocks, std::tuple<Arguments...> arguments, Accesses... accesses)
    {
        auto describe = [&](auto... each) {
            return stf::cuda_kernel_desc{kernel, dim3(blocks), dim3(TINY), 0, each...};
        };
        context.cuda_kernel(std::move(accesses)...)->*[&]() {
            return std::apply(describe, arguments);
        };
    }
};

/* Times `repeats` calls of `body`, which submits one scope's tasks to the flow it is given. */
template <typename Body>
double time_scopes(const Job &job, size_t buffers, Body body)
{
    long repeats = job.number("repeats");
    if (job.text("form") == "graph") {
        stf::async_resources_handle shared;
        return median_seconds(job, [&] {
            for (long k = 0; k < repeats; k++) {
                Flow<stf::graph_ctx> flow(stf::graph_ctx(stream(), shared), buffers);
                body(flow);
                flow.context.finalize();
            }
            wait_for_stream();
        });
    }
    Flow<stf::stream_ctx> flow(stf::stream_ctx(), buffers);
    double seconds = median_seconds(job, [&] {
        for (long k = 0; k < repeats; k++)
            body(flow);
        CHECK(cudaStreamSynchronize(flow.context.fence()));
    });
    flow.context.finalize();
    return seconds;
}

template <typename AnyFlow>
void submit_chain(AnyFlow &flow, const TinyBuffers &data, long first, long length, bool drift)
{
    for (long task = first; task < first + length; task++) {
        int from = task % 2;
        const double *x = data[from];
        double *y = data[1 - from];
        flow.submit(axpy, 1, std::make_tuple(TINY, chain_rate(task, drift), x, y),
                    flow.tokens[from].read(), flow.tokens[1 - from].rw());
    }
}

Result chain(const Job &job)
{
    TinyBuffers data(2);
    long length = job.number("length");
    bool drift = job.has("drift");
    long submitted = 0;
    double seconds = time_scopes(job, data.size(), [&](auto &flow) {
        submit_chain(flow, data, submitted, length, drift);
        submitted += length;
    });
    return {seconds / (length * job.number("repeats")), data.checksums()};
}

Result chain_relaunch(const Job &job)
{
    TinyBuffers data(2);
    long length = job.number("length");
    long repeats = job.number("repeats");
    Flow<stf::graph_ctx> flow(stf::graph_ctx(), data.size());
    submit_chain(flow, data, 0, length, false);
    auto executable = flow.context.instantiate();
    double seconds = median_seconds(job, [&] {
        for (long k = 0; k < repeats; k++)
            CHECK(cudaGraphLaunch(*executable, stream()));
        wait_for_stream();
    });
    return {seconds / (length * repeats), data.checksums()};
}

Result stencil(const Job &job)
{
    TinyBuffers data(2 * WIDTH);
    long steps = job.number("steps");
    auto in = [&](int index) -> const double * { return data[index]; };
    double seconds = time_scopes(job, data.size(), [&](auto &flow) {
        for (long step = 0; step < steps; step++) {
            for (int column = 0; column < WIDTH; column++) {
                int left = cell(step, column - 1);
                int middle = cell(step, column);
                int right = cell(step, column + 1);
                int target = cell(step + 1, column);
                double *out = data[target];
                flow.submit(blend, 1, std::make_tuple(TINY, in(left), in(middle), in(right), out),
                            flow.tokens[left].read(), flow.tokens[middle].read(),
                            flow.tokens[right].read(), flow.tokens[target].rw());
            }
        }
    });
    return {seconds / (steps * WIDTH * job.number("repeats")), data.checksums()};
}

/* ---- Task Bench: the patterns are described in workloads/task_bench.lua ---- */

enum class Pattern {
    trivial,
    stencil,
    fft,
    sweep,
    tree,
    random
};

struct Inputs {
    int count = 0;
    int columns[3] = {};

    Inputs() = default;

    /* Leaves out the columns beyond the edges. */
    Inputs(std::initializer_list<int> wanted)
    {
        for (int column : wanted) {
            if (column >= 0 && column < WIDTH)
                columns[count++] = column;
        }
    }
};

bool has_task(Pattern pattern, int step, int steps, int column)
{
    if (pattern == Pattern::sweep)
        return column <= step && column >= step + WIDTH - steps;
    return pattern != Pattern::tree || step >= WIDTH || column < (1 << step);
}

Inputs random_inputs(long draw)
{
    Inputs inputs;
    inputs.count = 1 + draw / WIDTH % 3;
    int stride = 1 + draw / (3 * WIDTH) % 3;
    for (int k = 0; k < inputs.count; k++)
        inputs.columns[k] = (draw + k * stride) % WIDTH;
    return inputs;
}

Inputs inputs_of(Pattern pattern, int step, int column, Random &random)
{
    switch (pattern) {
    case Pattern::stencil:
        return {column - 1, column, column + 1};
    case Pattern::fft:
        return {column - (1 << step % 3), column, column + (1 << step % 3)};
    case Pattern::sweep:
        return {column - 1, column};
    case Pattern::tree:
        return {column / 2};
    case Pattern::random:
        return random_inputs(random.next());
    default:
        return {};
    }
}

struct TaskBench {
    Pattern pattern;
    int steps;
    int iterations;
    int blocks;
    TinyBuffers data{2 * WIDTH};
    Random random{};

    template <typename AnyFlow>
    void submit_task(AnyFlow &flow, int step, int column)
    {
        Inputs inputs = inputs_of(pattern, step, column, random);
        int target = cell(step + 1, column);
        double *out = data[target];
        auto submit = [&](auto kernel, auto... columns) {
            auto arguments =
                std::make_tuple(iterations, out, (const double *)data[cell(step, columns)]...);
            flow.submit(kernel, blocks, arguments, flow.tokens[target].rw(),
                        flow.tokens[cell(step, columns)].read()...);
        };
        if (inputs.count == 0)
            submit(work0);
        else if (inputs.count == 1)
            submit(work1, inputs.columns[0]);
        else if (inputs.count == 2)
            submit(work2, inputs.columns[0], inputs.columns[1]);
        else
            submit(work3, inputs.columns[0], inputs.columns[1], inputs.columns[2]);
    }

    /* Returns the number of tasks. */
    template <typename AnyFlow>
    long submit_round(AnyFlow &flow)
    {
        long tasks = 0;
        for (int step = 0; step < steps; step++) {
            for (int column = 0; column < WIDTH; column++) {
                if (has_task(pattern, step, steps, column)) {
                    submit_task(flow, step, column);
                    tasks++;
                }
            }
        }
        return tasks;
    }
};

Result task_bench(const Job &job)
{
    const std::map<std::string, Pattern> patterns = {
        {"trivial", Pattern::trivial}, {"stencil", Pattern::stencil}, {"fft", Pattern::fft},
        {"sweep", Pattern::sweep},     {"tree", Pattern::tree},       {"random", Pattern::random}};
    TaskBench bench{patterns.at(job.text("pattern")), (int)job.number("steps"),
                    (int)job.number("iterations"), (int)job.number("blocks")};
    long tasks = 0;
    double seconds =
        time_scopes(job, bench.data.size(), [&](auto &flow) { tasks = bench.submit_round(flow); });
    return {seconds / (tasks * job.number("repeats")), bench.data.checksums()};
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"chain_root", chain},
                  {"chain_scope", chain},
                  {"chain_relaunch", chain_relaunch},
                  {"stencil_root", stencil},
                  {"stencil_scope", stencil},
                  {"task_bench", task_bench}});
}
