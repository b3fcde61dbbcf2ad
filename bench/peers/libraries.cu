/* Jacobi-preconditioned conjugate gradients as a host loop over cuSPARSE and cuBLAS. The matrix is
 * analysed once, outside the timing. The two steps that BLAS has no single call for are kernels. */
#include <cublas_v2.h>
#include <cusparse.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "device.cuh"

namespace
{

constexpr double TOLERANCE = 1e-8;

/* Compressed rows, filled in order. */
struct Matrix {
    std::vector<int> starts{0};
    std::vector<int> columns;
    std::vector<double> values;
    std::vector<double> inverse_diagonal;

    int rows() const
    {
        return starts.size() - 1;
    }

    void add(int column, double value)
    {
        columns.push_back(column);
        values.push_back(value);
        if (column == rows())
            inverse_diagonal.push_back(1 / value);
    }

    void end_row()
    {
        starts.push_back(columns.size());
    }
};

Matrix poisson(int side)
{
    Matrix matrix;
    for (int row = 0; row < side * side; row++) {
        if (row >= side)
            matrix.add(row - side, -1);
        if (row % side > 0)
            matrix.add(row - 1, -1);
        matrix.add(row, 4);
        if (row % side < side - 1)
            matrix.add(row + 1, -1);
        if (row < side * (side - 1))
            matrix.add(row + side, -1);
        matrix.end_row();
    }
    return matrix;
}

/* Reads the one kind of file that the benchmark uses. */
Matrix read_symmetric(const std::string &path)
{
    std::ifstream file(path);
    std::string line;
    if (!std::getline(file, line) || line.find("coordinate real symmetric") == std::string::npos)
        fail(path + " is not a real symmetric coordinate file");
    while (std::getline(file, line) && line[0] == '%') {
    }
    size_t size = 0;
    std::istringstream(line) >> size;
    std::vector<std::map<int, double>> rows(size);
    int row;
    int column;
    double value;
    while (file >> row >> column >> value)
        rows.at(row - 1)[column - 1] = rows.at(column - 1)[row - 1] = value;
    Matrix matrix;
    for (const auto &entries : rows) {
        for (auto [at, entry] : entries)
            matrix.add(at, entry);
        matrix.end_row();
    }
    return matrix;
}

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
          inverse_diagonal(matrix.inverse_diagonal), b(std::vector<double>(n, 1.0))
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

Result cg(const Job &job)
{
    Solver solver(job.has("file") ? read_symmetric(job.text("file")) : poisson(job.number("side")));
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
