/* Hand-written CUDA for the cases on whole arrays. Each step of an algorithm is a kernel, as it is
 * a task in Lua; a job with `fused` merges by hand the steps that can be merged. Lengths are even,
 * so that the streaming kernels can move 16 bytes a thread. */
#include "graph.cuh"

namespace
{

constexpr double TOLERANCE = 1e-12;
constexpr int STEPS = 8;

__device__ long thread_index()
{
    return blockIdx.x * (long)blockDim.x + threadIdx.x;
}

/* ---- Jacobi ---- */

struct Progress {
    double *running;  /* this pass's residual so far */
    double *residual; /* the last pass's */
    double *passes;
    double max_passes;
    cudaGraphConditionalHandle go_on;
};

/* A thread takes ROWS points of a column. Doubles that are not negative order as their bits do. */
template <int ROWS>
__global__ void sweep(int n, const double *__restrict__ a, double *__restrict__ b, double *running)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    double change = 0;
    if (column > 0 && column < n - 1) {
        double next[ROWS];
        int first = 1 + blockIdx.y * ROWS;
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            int at = min(first + k, n - 2) * n + column;
            next[k] = 0.25 * (a[at - n] + a[at + n] + a[at - 1] + a[at + 1]);
            change = fmax(change, fabs(next[k] - a[at]));
        }
#pragma unroll
        for (int k = 0; k < ROWS; k++)
            b[min(first + k, n - 2) * n + column] = next[k];
    }
    change = fold_block<0>(change, [](double x, double y) { return fmax(x, y); });
    if (threadIdx.x == 0)
        atomicMax((unsigned long long *)running, (unsigned long long)__double_as_longlong(change));
}

__device__ void end_pass(const Progress &progress)
{
    double residual = *progress.running;
    double passes = *progress.passes + 1;
    *progress.running = 0;
    *progress.residual = residual;
    *progress.passes = passes;
    cudaGraphSetConditional(progress.go_on, residual >= TOLERANCE && passes < progress.max_passes);
}

__global__ void test(Progress progress)
{
    end_pass(progress);
}

template <bool WITH_TEST>
__global__ void copy_back(long pairs, const double *b, double *a, Progress progress)
{
    long i = thread_index();
    if (i < pairs)
        ((double2 *)a)[i] = ((const double2 *)b)[i];
    if (WITH_TEST && i == 0)
        end_pass(progress);
}

Result jacobi(const Job &job)
{
    int n = job.number("n");
    long pairs = (long)n * n / 2;
    Buffer a = patterned(2 * pairs, 0);
    Buffer b = patterned(2 * pairs, 0);
    Buffer running(1);
    Buffer residual(1);
    Buffer passes(1);
    wait_for_stream();
    Graph graph;
    Progress progress = {running, residual, passes, (double)job.number("passes"), 0};
    graph.add_while([&](cudaGraphConditionalHandle go_on) {
        progress.go_on = go_on;
        int rows = n > 1024 ? 4 : 1;
        dim3 grid(blocks_for(n), (n - 2 + rows - 1) / rows);
        launch(rows == 4 ? &sweep<4> : &sweep<1>, grid, TINY, n, a, b, running);
        if (job.has("fused")) {
            launch(&copy_back<true>, blocks_for(pairs), TINY, pairs, b, a, progress);
        } else {
            launch(&copy_back<false>, blocks_for(pairs), TINY, pairs, b, a, progress);
            launch(test, 1, 1, progress);
        }
    });
    double seconds = graph.time_replays(
        job, [&](CUgraphExec) { CHECK(cudaMemsetAsync(passes, 0, sizeof(double), stream())); });
    return {seconds / passes.first(), {checksum_of(a), residual.first(), passes.first()}};
}

/* ---- Memory speed ---- */

__global__ void triad_kernel(long pairs, double s, const double *b, const double *c, double *a)
{
    long i = thread_index();
    if (i < pairs) {
        double2 x = ((const double2 *)b)[i];
        double2 y = ((const double2 *)c)[i];
        ((double2 *)a)[i] = make_double2(x.x + s * y.x, x.y + s * y.y);
    }
}

constexpr int DOT_PAIRS = 8; /* for each thread */

__global__ void dot_kernel(long pairs, const double *a, const double *b, double *total)
{
    long first = blockIdx.x * (long)(TINY * DOT_PAIRS) + threadIdx.x;
    double sum = 0;
#pragma unroll
    for (int k = 0; k < DOT_PAIRS; k++) {
        long i = first + k * TINY;
        double2 x = ((const double2 *)a)[min(i, pairs - 1)];
        double2 y = ((const double2 *)b)[min(i, pairs - 1)];
        sum += i < pairs ? x.x * y.x + x.y * y.y : 0;
    }
    sum = fold_block<0>(sum, Add());
    if (threadIdx.x == 0)
        atomicAdd(total, sum);
}

/* Applies the steps from `first` up to, not including, `last`. */
__global__ void steps_kernel(long pairs, int first, int last, const double *in, double *out)
{
    long i = thread_index();
    if (i < pairs) {
        double2 value = ((const double2 *)in)[i];
        for (int step = first; step < last; step++)
            value = make_double2(value.x * 0.75 + step, value.y * 0.75 + step);
        ((double2 *)out)[i] = value;
    }
}

/* Seconds per call of `submit`. */
template <typename Submit>
double time_calls(const Job &job, Submit submit)
{
    long repeats = job.number("repeats");
    double seconds = median_seconds(job, [&] {
        for (long k = 0; k < repeats; k++)
            submit();
        wait_for_stream();
    });
    return seconds / repeats;
}

double gigabytes(long doubles)
{
    return doubles * sizeof(double) / 1e9;
}

Result device_copy(const Job &job)
{
    long n = job.number("n");
    Buffer from = patterned(n, 0);
    Buffer to(n);
    double seconds = time_calls(job, [&] {
        CHECK(cudaMemcpyAsync(to, from, n * sizeof(double), cudaMemcpyDeviceToDevice, stream()));
    });
    return {seconds / gigabytes(2 * n), {checksum_of(to)}};
}

Result triad(const Job &job)
{
    long n = job.number("n");
    Buffer a(n);
    Buffer b = patterned(n, 0);
    Buffer c = patterned(n, 1);
    double seconds =
        time_calls(job, [&] { launch(triad_kernel, blocks_for(n / 2), TINY, n / 2, 3, b, c, a); });
    return {seconds / gigabytes(3 * n), {checksum_of(a)}};
}

Result dot(const Job &job)
{
    long n = job.number("n");
    Buffer a = patterned(n, 0);
    Buffer b = patterned(n, 1);
    Buffer total(1);
    unsigned blocks = blocks_for((n / 2 + DOT_PAIRS - 1) / DOT_PAIRS);
    double seconds = time_calls(job, [&] {
        CHECK(cudaMemsetAsync(total, 0, sizeof(double), stream()));
        launch(dot_kernel, blocks, TINY, n / 2, a, b, total);
    });
    return {seconds / gigabytes(2 * n), {total.first()}};
}

Result temps(const Job &job)
{
    long n = job.number("n");
    Buffer x = patterned(n, 0);
    Buffer y(n);
    Buffer between[] = {Buffer(n), Buffer(n)};
    int together = job.has("fused") ? STEPS : 1;
    double seconds = time_calls(job, [&] {
        const double *in = x;
        for (int step = 1; step <= STEPS; step += together) {
            double *out = step + together > STEPS ? y : between[step % 2];
            launch(steps_kernel, blocks_for(n / 2), TINY, n / 2, step, step + together, in, out);
            in = out;
        }
    });
    return {seconds, {checksum_of(y)}};
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"jacobi", jacobi},
                  {"device_copy", device_copy},
                  {"triad", triad},
                  {"dot", dot},
                  {"temps", temps}});
}
