/* Jacobi-preconditioned conjugate gradients as a host loop over cuSPARSE and cuBLAS. The matrix is
 * analysed once, outside the timing. The two steps that BLAS has no single call for are kernels.
 * A job with `fused` runs three hand-written kernels in a WHILE node, with scalars on the device.
 */
#include <cublas_v2.h>
#include <cusparse.h>

#include "graph.cuh"
#include "matrix.hpp"

namespace
{

constexpr double TOLERANCE = 1e-8;

__global__ void precondition(int n, const double *inverse_diagonal, const double *r, double *z)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        z[i] = inverse_diagonal[i] * r[i];
}

__global__ void turn(int n, double beta, const double *z, double *p)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        p[i] = z[i] + beta * p[i];
}

class Solver
{
  public:
    explicit Solver(const Matrix &matrix)
        : n(matrix.rows()), starts(matrix.starts), columns(matrix.columns), values(matrix.values),
          inverse_diagonal(matrix.inverse_diagonal()), b(std::vector<double>(n, 1.0))
    {
        CHECK(cublasCreate(&blas));
        CHECK(cublasSetStream(blas, stream()));
        CHECK(cusparseCreate(&sparse));
        CHECK(cusparseSetStream(sparse, stream()));
        CHECK(cusparseCreateCsr(&a, n, n, values.count, starts, columns, values, CUSPARSE_INDEX_32I,
                                CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
        CHECK(cusparseCreateDnVec(&p_vector, n, p, CUDA_R_64F));
        CHECK(cusparseCreateDnVec(&q_vector, n, q, CUDA_R_64F));
        size_t bytes = 0;
        multiply_with(cusparseSpMV_bufferSize, &bytes);
        CHECK(cudaMalloc(&workspace, bytes + 1));
        multiply_with(cusparseSpMV_preprocess, workspace);
    }

    ~Solver()
    {
        CHECK(cusparseDestroyDnVec(p_vector));
        CHECK(cusparseDestroyDnVec(q_vector));
        CHECK(cusparseDestroySpMat(a));
        CHECK(cusparseDestroy(sparse));
        CHECK(cublasDestroy(blas));
        CHECK(cudaFree(workspace));
    }

    /* Returns the number of iterations. */
    long solve(long limit)
    {
        CHECK(cudaMemsetAsync(x, 0, n * sizeof(double), stream()));
        CHECK(cublasDcopy(blas, n, b, 1, r, 1));
        launch(precondition, blocks_for(n), TINY, n, inverse_diagonal, r, p);
        double rz = dot(r, p);
        double rr = n;
        long iterations = 0;
        for (; iterations < limit && rr > TOLERANCE * TOLERANCE * n; iterations++) {
            multiply_with(cusparseSpMV, workspace);
            double alpha = rz / dot(p, q);
            add_scaled(alpha, p, x);
            add_scaled(-alpha, q, r);
            launch(precondition, blocks_for(n), TINY, n, inverse_diagonal, r, z);
            rr = dot(r, r);
            double next = dot(r, z);
            launch(turn, blocks_for(n), TINY, n, next / rz, z, p);
            rz = next;
        }
        wait_for_stream();
        return iterations;
    }

    const Buffer &solution() const
    {
        return x;
    }

  private:
    /* The three calls for q = A p differ only in their last argument. */
    template <typename Function, typename Last>
    void multiply_with(Function function, Last last)
    {
        const double one = 1;
        const double zero = 0;
        CHECK(function(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, p_vector, &zero, q_vector,
                       CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG1, last));
    }

    double dot(const double *u, const double *v)
    {
        double result;
        CHECK(cublasDdot(blas, n, u, 1, v, 1, &result));
        return result;
    }

    void add_scaled(double scale, const double *from, double *to)
    {
        CHECK(cublasDaxpy(blas, n, &scale, from, 1, to, 1));
    }

    const int n;
    Array<int> starts, columns;
    Buffer values, inverse_diagonal, b;
    Buffer x{n}, r{n}, z{n}, p{n}, q{n};
    cublasHandle_t blas;
    cusparseHandle_t sparse;
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t p_vector, q_vector;
    void *workspace; /* owned, as the handles are */
};

/* ---- In a graph ---- */

/* Each kernel's first thread clears the sums that the kernel does not use. */
struct Scalars {
    double pq, rz, rr, last_rz;
    long iterations;
};

struct Vectors {
    int n;
    const double *inverse_diagonal;
    double *x, *r, *z, *p, *q;
    Scalars *scalars;
};

template <int SLOT>
__device__ void add_to(double *total, double value)
{
    value = fold_block<SLOT>(value, Add());
    if (threadIdx.x == 0)
        atomicAdd(total, value);
}

__global__ void begin(Vectors v)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double p = 0;
    if (i < v.n) {
        v.x[i] = 0;
        v.r[i] = 1;
        v.p[i] = p = v.inverse_diagonal[i];
    }
    add_to<0>(&v.scalars->rz, p);
}

__global__ void multiply(Vectors v, const int *__restrict__ starts, const int *__restrict__ columns,
                         const double *__restrict__ values)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double pq = 0;
    if (i < v.n) {
        double sum = 0;
        for (int k = starts[i], end = starts[i + 1]; k < end; k++)
            sum += values[k] * v.p[columns[k]];
        pq = v.p[i] * sum;
        v.q[i] = sum;
    }
    add_to<0>(&v.scalars->pq, pq);
    if (i == 0) {
        v.scalars->last_rz = v.scalars->rz;
        v.scalars->rz = v.scalars->rr = 0;
    }
}

__global__ void update(Vectors v)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double r = 0;
    double z = 0;
    if (i < v.n) {
        double alpha = v.scalars->last_rz / v.scalars->pq;
        double x = v.x[i] + alpha * v.p[i];
        r = v.r[i] - alpha * v.q[i];
        z = v.inverse_diagonal[i] * r;
        v.x[i] = x;
        v.r[i] = r;
        v.z[i] = z;
    }
    add_to<0>(&v.scalars->rz, r * z);
    add_to<1>(&v.scalars->rr, r * r);
}

__global__ void turn_and_test(Vectors v, long limit, cudaGraphConditionalHandle go_on)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Scalars &scalars = *v.scalars;
    if (i < v.n)
        v.p[i] = v.z[i] + scalars.rz / scalars.last_rz * v.p[i];
    if (i == 0) {
        scalars.pq = 0;
        scalars.iterations++;
        bool converged = scalars.rr <= TOLERANCE * TOLERANCE * v.n;
        cudaGraphSetConditional(go_on, scalars.iterations < limit && !converged);
    }
}

Result cg_in_graph(const Job &job)
{
    Matrix matrix = linear_system(job);
    int n = matrix.rows();
    Array<int> starts(matrix.starts), columns(matrix.columns);
    Buffer values(matrix.values), inverse_diagonal(matrix.inverse_diagonal());
    Buffer x(n), r(n), z(n), p(n), q(n);
    Array<Scalars> scalars(1);
    Vectors vectors = {n, inverse_diagonal, x, r, z, p, q, scalars};
    wait_for_stream();
    Graph graph;
    graph.add_while([&](cudaGraphConditionalHandle go_on) {
        launch(multiply, blocks_for(n), TINY, vectors, starts, columns, values);
        launch(update, blocks_for(n), TINY, vectors);
        launch(turn_and_test, blocks_for(n), TINY, vectors, job.number("iterations"), go_on);
    });
    Executable loop(graph);
    double seconds = median_seconds(job, [&] {
        scalars.set_bytes(0);
        launch(begin, blocks_for(n), TINY, vectors);
        loop.run(1);
    });
    return {seconds / scalars.first().iterations, {checksum_of(x)}};
}

Result cg(const Job &job)
{
    if (job.has("fused"))
        return cg_in_graph(job);
    Solver solver(linear_system(job));
    long limit = job.number("iterations");
    long iterations = 0;
    double seconds = median_seconds(job, [&] { iterations = solver.solve(limit); });
    return {seconds / iterations, {checksum_of(solver.solution())}};
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments, {{"cg", cg}});
}
