/* The loops of workloads/natural.lua in C with OpenMP. This is built twice, with the compiler flags
 * that match exact and fast arithmetic. Each page is first touched by the thread that uses it. */
#include <memory>

#include "matrix.hpp"

namespace
{

template <typename T>
struct Array {
    explicit Array(long count) : count(count), elements(new T[count])
    {
    }

    Array(long count, int seed, double low, double high) : Array(count)
    {
        fill(seed, low, high);
    }

    void fill(int seed, double low, double high)
    {
#pragma omp parallel for
        for (long i = 0; i < count; i++)
            elements[i] = (T)draw_uniform(i, seed, low, high);
    }

    operator T *() const
    {
        return elements.get();
    }

    std::vector<double> sketch() const
    {
        double sums[SKETCH_SIZE] = {};
#pragma omp parallel for reduction(+ : sums)
        for (int chunk = 0; chunk < SKETCH_CHUNKS; chunk++)
            sums[chunk % SKETCH_SIZE] += sketch_chunk(count, elements.get(), chunk);
        return {sums, sums + SKETCH_SIZE};
    }

    long count;
    std::unique_ptr<T[]> elements;
};

using Floats = Array<float>;
using In = const float *__restrict;
using Out = float *__restrict;

template <typename T, typename Call>
Result measure(const Job &job, const Array<T> &result, Call call)
{
    double seconds = seconds_per_call(job, [&](long count) {
        for (long k = 0; k < count; k++)
            call();
    });
    return {seconds, result.sketch()};
}

/* Steps from `a` to `b` and back. Both start with the same values. */
Result measure_steps(const Job &job, long count, double low, double high,
                     void (*step)(long, In, Out))
{
    long n = job.number("n");
    long steps = job.number("steps");
    Floats a(count, 1, low, high);
    Floats b(count, 1, low, high);
    auto call = [&] {
        for (long k = 0; k < steps; k += 2) {
            step(n, a, b);
            step(n, b, a);
        }
    };
    double seconds = measure(job, a, call).time;
    a.fill(1, low, high);
    call();
    return {seconds / steps, a.sketch()};
}

void pull_bodies(long n, In p, Out a)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        float ax = 0, ay = 0, az = 0;
        for (long j = 0; j < n; j++) {
            float dx = p[4 * j] - p[4 * i];
            float dy = p[4 * j + 1] - p[4 * i + 1];
            float dz = p[4 * j + 2] - p[4 * i + 2];
            float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01F);
            float pull = p[4 * j + 3] * inverse * inverse * inverse;
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        a[3 * i] = ax;
        a[3 * i + 1] = ay;
        a[3 * i + 2] = az;
    }
}

Result nbody(const Job &job)
{
    long n = job.number("n");
    Floats p(4 * n, 1, 0, 2), a(3 * n);
    return measure(job, a, [&] { pull_bodies(n, p, a); });
}

inline float cumulative_normal(float d)
{
    float k = 1 / (1 + 0.2316419F * std::abs(d));
    float series = 0.31938153F + k * (-0.356563782F +
                                      k * (1.781477937F + k * (-1.821255978F + k * 1.330274429F)));
    float tail = 0.39894228F * std::exp(-0.5F * d * d) * k * series;
    return d > 0 ? 1 - tail : tail;
}

void price_options(long n, In spot, In strike, In years, Out prices)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        float s = spot[i], k = strike[i], t = years[i];
        float spread = 0.3F * std::sqrt(t);
        float d1 = (std::log(s / k) + 0.065F * t) / spread;
        float n1 = cumulative_normal(d1);
        float n2 = cumulative_normal(d1 - spread);
        float present = k * std::exp(-0.02F * t);
        prices[i] = s * n1 - present * n2;
        prices[n + i] = present * (1 - n2) - s * (1 - n1);
    }
}

Result scholes(const Job &job)
{
    long n = job.number("n");
    Floats spot(n, 1, 5, 30), strike(n, 2, 1, 100), years(n, 3, 0.25, 10), prices(2 * n);
    return measure(job, prices, [&] { price_options(n, spot, strike, years, prices); });
}

void escape(long n, int *out)
{
#pragma omp parallel for schedule(dynamic)
    for (long i = 0; i < n; i++) {
        for (long j = 0; j < n; j++) {
            float cx = (float)(j * (3.0 / n) - 2), cy = (float)(i * (3.0 / n) - 1.5), x = 0, y = 0;
            int count = 0;
            for (; count < 256 && x * x + y * y <= 4; count++) {
                float next = x * x - y * y + cx;
                y = 2 * x * y + cy;
                x = next;
            }
            out[i * n + j] = count;
        }
    }
}

Result mandel(const Job &job)
{
    long n = job.number("n");
    Array<int> out(n * n);
    return measure(job, out, [&] { escape(n, out); });
}

void stream_and_collide(long n, In f, Out g)
{
#pragma omp parallel for
    for (long y = 0; y < n; y++) {
        long s = (y + n - 1) % n, u = (y + 1) % n;
#pragma omp simd
        for (long x = 0; x < n; x++) {
            long w = x > 0 ? x - 1 : n - 1, e = x < n - 1 ? x + 1 : 0;
            auto at = [n](long q, long row, long column) { return (q * n + row) * n + column; };
            float f0 = f[at(0, y, x)], f1 = f[at(1, y, w)], f2 = f[at(2, s, x)];
            float f3 = f[at(3, y, e)], f4 = f[at(4, u, x)], f5 = f[at(5, s, w)];
            float f6 = f[at(6, s, e)], f7 = f[at(7, u, e)], f8 = f[at(8, u, w)];
            float rho = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8;
            float ux = (f1 - f3 + f5 - f6 - f7 + f8) / rho;
            float uy = (f2 - f4 + f5 + f6 - f7 - f8) / rho;
            float uu = ux * ux + uy * uy;
            auto relax = [rho, uu](float v, float weight, float cu) {
                return v + 1.2F * (weight * rho * (1 + 3 * cu + 4.5F * cu * cu - 1.5F * uu) - v);
            };
            g[at(0, y, x)] = relax(f0, 4 / 9.F, 0);
            g[at(1, y, x)] = relax(f1, 1 / 9.F, ux);
            g[at(2, y, x)] = relax(f2, 1 / 9.F, uy);
            g[at(3, y, x)] = relax(f3, 1 / 9.F, -ux);
            g[at(4, y, x)] = relax(f4, 1 / 9.F, -uy);
            g[at(5, y, x)] = relax(f5, 1 / 36.F, ux + uy);
            g[at(6, y, x)] = relax(f6, 1 / 36.F, uy - ux);
            g[at(7, y, x)] = relax(f7, 1 / 36.F, -ux - uy);
            g[at(8, y, x)] = relax(f8, 1 / 36.F, ux - uy);
        }
    }
}

Result lbm(const Job &job)
{
    long n = job.number("n");
    return measure_steps(job, 9 * n * n, 0.0625, 0.15625, stream_and_collide);
}

void diffuse(long n, In u, Out v)
{
#pragma omp parallel for collapse(2)
    for (long i = 1; i < n - 1; i++) {
        for (long j = 1; j < n - 1; j++) {
            long row = (i * n + j) * n;
#pragma omp simd
            for (long at = row + 1; at < row + n - 1; at++) {
                float around =
                    u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1];
                v[at] = 0.94F * u[at] + 0.01F * around;
            }
        }
    }
}

Result stencil(const Job &job)
{
    long n = job.number("n");
    return measure_steps(job, n * n * n, -1, 1, diffuse);
}

void softmax_row(long m, In x, Out y)
{
    float most = -INFINITY, sum = 0;
#pragma omp simd reduction(max : most)
    for (long j = 0; j < m; j++)
        most = x[j] > most ? x[j] : most;
    for (long j = 0; j < m; j++)
        sum += std::exp(x[j] - most);
    for (long j = 0; j < m; j++)
        y[j] = std::exp(x[j] - most) / sum;
}

void normalize_row(long m, In x, In gain, In bias, Out y)
{
    float sum = 0, squares = 0;
    for (long j = 0; j < m; j++)
        sum += x[j];
    float mean = sum / m;
    for (long j = 0; j < m; j++)
        squares += (x[j] - mean) * (x[j] - mean);
    float scale = 1 / std::sqrt(squares / m + 1e-5F);
    for (long j = 0; j < m; j++)
        y[j] = (x[j] - mean) * scale * gain[j] + bias[j];
}

template <bool NORM>
Result rows(const Job &job)
{
    long n = job.number("n"), m = job.number("m");
    Floats x(n * m, 1, -4, 5), gain(m, 2, 0.5, 1.5), bias(m, 3, -1, 1), y(n * m);
    return measure(job, y, [&] {
#pragma omp parallel for
        for (long i = 0; i < n; i++) {
            if (NORM)
                normalize_row(m, &x[i * m], gain, bias, &y[i * m]);
            else
                softmax_row(m, &x[i * m], &y[i * m]);
        }
    });
}

void add_columns(long n, In a, Out out)
{
#pragma omp parallel for simd
    for (long j = 0; j < n; j++) {
        float sum = 0;
        for (long i = 0; i < n; i++)
            sum += a[i * n + j];
        out[j] = sum;
    }
}

Result colsum(const Job &job)
{
    long n = job.number("n");
    Floats a(n * n, 1, 0, 1), out(n);
    return measure(job, out, [&] { add_columns(n, a, out); });
}

void transpose_once(long n, In a, Out b)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        for (long j = 0; j < n; j++)
            b[i * n + j] = a[j * n + i];
    }
}

Result transpose(const Job &job)
{
    long n = job.number("n");
    Floats a(n * n, 1, 0, 1), b(n * n);
    return measure(job, b, [&] { transpose_once(n, a, b); });
}

void multiply_rows(long n, In a, In x, Out y)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        float sum = 0;
        for (long j = 0; j < n; j++)
            sum += a[i * n + j] * x[j];
        y[i] = sum;
    }
}

Result gemv(const Job &job)
{
    long n = job.number("n");
    Floats a(n * n, 1, 0, 1), x(n, 2, -1, 1), y(n);
    return measure(job, y, [&] { multiply_rows(n, a, x, y); });
}

void multiply_sparse(long n, const int *starts, const int *columns, In values, In x, Out y)
{
#pragma omp parallel for schedule(dynamic, 1024)
    for (long i = 0; i < n; i++) {
        float sum = 0;
        for (long k = starts[i]; k < starts[i + 1]; k++)
            sum += values[k] * x[columns[k]];
        y[i] = sum;
    }
}

Result spmv(const Job &job)
{
    long n = job.number("n");
    Matrix matrix = power_law((int)n);
    Floats values(matrix.starts.back(), 1, 0, 1), x(n, 2, 0, 1), y(n);
    return measure(job, y, [&] {
        multiply_sparse(n, matrix.starts.data(), matrix.columns.data(), values, x, y);
    });
}

void count_bytes(long n, const unsigned char *x, int *bins)
{
    std::fill_n(bins, 256, 0);
#pragma omp parallel for reduction(+ : bins[:256])
    for (long i = 0; i < n; i++)
        bins[x[i]]++;
}

Result histogram(const Job &job)
{
    Array<unsigned char> x(job.number("n"), 1, 0, 256);
    Array<int> bins(256);
    return measure(job, bins, [&] { count_bytes(x.count, x, bins); });
}

/* A reduction may take any order. Stretches keep the small terms from being rounded away. */
float add_all(long n, In x)
{
    constexpr long STRETCH = 16384;
    float total = 0;
#pragma omp parallel for reduction(+ : total)
    for (long first = 0; first < n; first += STRETCH) {
        long end = std::min(first + STRETCH, n);
        float part = 0;
#pragma omp simd reduction(+ : part)
        for (long i = first; i < end; i++)
            part += x[i];
        total += part;
    }
    return total;
}

Result sum(const Job &job)
{
    Floats x(job.number("n"), 1, 0, 1), total(1);
    return measure(job, total, [&] { total[0] = add_all(x.count, x); });
}

} // namespace

int main(int count, char **arguments)
{
    return serve(count, arguments,
                 {{"nbody", nbody},
                  {"scholes", scholes},
                  {"mandel", mandel},
                  {"lbm", lbm},
                  {"stencil", stencil},
                  {"softmax", rows<false>},
                  {"layernorm", rows<true>},
                  {"colsum", colsum},
                  {"transpose", transpose},
                  {"gemv", gemv},
                  {"spmv", spmv},
                  {"histogram", histogram},
                  {"sum", sum}});
}
