/* The hand-written kernels of the whole programs. Each assumes that its tiles divide the sizes. */
#pragma once

#include "contest.cuh"

/* Gives every thread of a block the fold. Each use in a kernel needs its own SLOT. */
template <int SLOT, typename Fold>
__device__ float fold_for_all(float value, Fold fold)
{
    __shared__ float parts[8];
    parts[threadIdx.x / 32] = fold_warp(value, fold);
    __syncthreads();
    value = parts[0];
#pragma unroll
    for (int k = 1; k < 8; k++)
        value = fold(value, parts[k]);
    return value;
}

/* ---- Arithmetic ---- */

/* A thread pulls on four bodies; the rows of the grid share out the others. */
__global__ void pull_bodies(const float4 *p, float *a, int n)
{
    __shared__ float4 tile[256];
    int first = blockIdx.x * 1024 + threadIdx.x;
    int share = n / gridDim.y;
    float4 mine[4];
    float sum[4][3] = {};
#pragma unroll
    for (int e = 0; e < 4; e++)
        mine[e] = p[first + 256 * e];
    for (int base = blockIdx.y * share; base < (blockIdx.y + 1) * share; base += 256) {
        __syncthreads();
        tile[threadIdx.x] = p[base + threadIdx.x];
        __syncthreads();
#pragma unroll 16
        for (int j = 0; j < 256; j++) {
#pragma unroll
            for (int e = 0; e < 4; e++) {
                float4 other = tile[j];
                float dx = other.x - mine[e].x;
                float dy = other.y - mine[e].y;
                float dz = other.z - mine[e].z;
                float inverse = rsqrtf(0.01f + dx * dx + dy * dy + dz * dz);
                float pull = other.w * inverse * inverse * inverse;
                sum[e][0] += pull * dx;
                sum[e][1] += pull * dy;
                sum[e][2] += pull * dz;
            }
        }
    }
#pragma unroll
    for (int k = 0; k < 12; k++)
        atomicAdd(a + 3 * (first + k / 3 * 256) + k % 3, sum[k / 3][k % 3]);
}

__device__ inline float cumulative_normal(float d)
{
    float k = __fdividef(1, 1 + 0.2316419f * fabsf(d));
    float series = 0.31938153f + k * (-0.356563782f +
                                      k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f)));
    float tail = 0.39894228f * __expf(-0.5f * d * d) * k * series;
    return d > 0 ? 1 - tail : tail;
}

__global__ void price_options(const float4 *spot, const float4 *strike, const float4 *years,
                              float4 *calls, float4 *puts)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 spots = spot[i], strikes = strike[i], times = years[i], call, put;
#pragma unroll
    for (int e = 0; e < 4; e++) {
        float s = (&spots.x)[e], k = (&strikes.x)[e], t = (&times.x)[e];
        float spread = 0.3f * t * rsqrtf(t);
        float d1 = __fdividef(__logf(__fdividef(s, k)) + 0.065f * t, spread);
        float n1 = cumulative_normal(d1);
        float n2 = cumulative_normal(d1 - spread);
        float present = k * __expf(-0.02f * t);
        (&call.x)[e] = s * n1 - present * n2;
        (&put.x)[e] = present * (1 - n2) - s * (1 - n1);
    }
    calls[i] = call;
    puts[i] = put;
}

__global__ void escape(int *out, int n)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    float cx = j * (3.f / n) - 2, cy = i * (3.f / n) - 1.5f, x = 0, y = 0;
    int count = 0;
#pragma unroll 16
    for (; count < 256; count++) {
        float yy = y * y;
        if (fmaf(x, x, yy) > 4)
            break;
        y = fmaf(x + x, y, cy);
        x = fmaf(x, x, cx - yy);
    }
    out[i * n + j] = count;
}

/* ---- Stencils ---- */

__global__ void stream_and_collide(const float *__restrict__ f, float *__restrict__ g, int n)
{
    constexpr int cx[] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
    constexpr int cy[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y;
    int xs[] = {x + 1 < n ? x + 1 : 0, x, x ? x - 1 : n - 1};
    int ys[] = {y + 1 < n ? y + 1 : 0, y, y ? y - 1 : n - 1};
    float v[9], rho = 0, ux = 0, uy = 0;
#pragma unroll
    for (int q = 0; q < 9; q++) {
        v[q] = f[(q * n + ys[cy[q] + 1]) * n + xs[cx[q] + 1]];
        rho += v[q];
        if (cx[q])
            ux += cx[q] * v[q];
        if (cy[q])
            uy += cy[q] * v[q];
    }
    float inverse = __fdividef(1, rho);
    ux *= inverse;
    uy *= inverse;
#pragma unroll
    for (int q = 0; q < 9; q++) {
        float cu = cx[q] * ux + cy[q] * uy;
        float weight = q == 0 ? 4 / 9.f : q < 5 ? 1 / 9.f : 1 / 36.f;
        float goal = weight * rho * (1 - 1.5f * (ux * ux + uy * uy) + cu * (3 + 4.5f * cu));
        g[(q * n + y) * n + x] = v[q] + 1.2f * (goal - v[q]);
    }
}

/* A thread takes four points of a row, in DEPTH planes. A warp's neighbours come from L1. */
template <int DEPTH>
__global__ void diffuse(const float4 *__restrict__ u, float4 *__restrict__ v, int n)
{
    int row = n / 4, plane = row * n;
    int k = threadIdx.x, j = blockIdx.x * blockDim.y + threadIdx.y;
    if (j == 0 || j == n - 1)
        return;
    int i = 1 + blockIdx.y * DEPTH, at = i * plane + j * row + k;
    float4 below = u[at - plane], c = u[at];
#pragma unroll
    for (int d = 0; d < DEPTH; d++, at += plane) {
        if (i + d == n - 1)
            return;
        float4 above = u[at + plane], s = u[at - row], t = u[at + row];
        float left = u[at - 1].w, right = u[at + 1].x;
        v[at] = {k == 0 ? c.x : 0.94f * c.x + 0.01f * (below.x + above.x + s.x + t.x + left + c.y),
                 0.94f * c.y + 0.01f * (below.y + above.y + s.y + t.y + c.x + c.z),
                 0.94f * c.z + 0.01f * (below.z + above.z + s.z + t.z + c.y + c.w),
                 k == row - 1
                     ? c.w
                     : 0.94f * c.w + 0.01f * (below.w + above.w + s.w + t.w + c.z + right)};
        below = c;
        c = above;
    }
}

/* ---- Rows and columns ---- */

constexpr int ROW = 4096;

/* A block keeps a row in registers, for a layer norm or else a softmax. */
template <bool NORM>
__global__ void normalize_rows(const float4 *x, float4 *y, const float4 *gain, const float4 *bias)
{
    float4 quads[4];
    float *v = &quads[0].x, first = NORM ? 0 : -INFINITY, second = 0;
#pragma unroll
    for (int k = 0; k < 4; k++)
        quads[k] = x[blockIdx.x * 1024 + k * 256 + threadIdx.x];
#pragma unroll
    for (int k = 0; k < 16; k++)
        first = NORM ? first + v[k] : fmaxf(first, v[k]);
    first = NORM ? fold_for_all<0>(first, Add()) / ROW : fold_for_all<0>(first, Max());
#pragma unroll
    for (int k = 0; k < 16; k++) {
        v[k] = NORM ? v[k] - first : __expf(v[k] - first);
        second += NORM ? v[k] * v[k] : v[k];
    }
    second = fold_for_all<1>(second, Add());
    float scale = NORM ? rsqrtf(second / ROW + 1e-5f) : 1 / second;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        int j = k * 256 + threadIdx.x;
        float4 g = NORM ? gain[j] : float4{1, 1, 1, 1}, b = NORM ? bias[j] : float4{}, q = quads[k];
        y[blockIdx.x * 1024 + j] = {q.x * scale * g.x + b.x, q.y * scale * g.y + b.y,
                                    q.z * scale * g.z + b.z, q.w * scale * g.w + b.w};
    }
}

__global__ void add_columns(const float4 *a, float4 *out, int n)
{
    int j = blockIdx.x * 256 + threadIdx.x;
    float4 sum = {};
#pragma unroll 8
    for (int i = 0; i < 64; i++) {
        float4 v = a[(blockIdx.y * 64 + i) * (n / 4) + j];
        sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
    }
#if __CUDA_ARCH__ >= 900
    atomicAdd(out + j, sum);
#else
    for (int e = 0; e < 4; e++)
        atomicAdd(&out[j].x + e, (&sum.x)[e]);
#endif
}

__global__ void transpose_tiles(const float *a, float *b, int n)
{
    __shared__ float tile[64][65];
    int x = threadIdx.x, p = blockIdx.x * 64, q = blockIdx.y * 64;
#pragma unroll
    for (int k = 0; k < 64; k += 8)
        tile[k + threadIdx.y][x] = a[(p + k + threadIdx.y) * n + q + x];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 64; k += 8)
        b[(q + k + threadIdx.y) * n + p + x] = tile[x][k + threadIdx.y];
}

__global__ void multiply_rows(const float *a, const float *x, float *y, long n)
{
    float sum = 0;
    for (long j = threadIdx.x; j < n; j += 256)
        sum += a[blockIdx.x * n + j] * x[j];
    y[blockIdx.x] = fold_for_all<0>(sum, Add());
}

__global__ void count_bytes(const unsigned char *x, int *bins, int n)
{
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int first = blockIdx.x * 4096 + threadIdx.x; first < n; first += gridDim.x * 4096) {
#pragma unroll
        for (int k = 0; k < 16; k++)
            atomicAdd(own + x[first + 256 * k], 1);
    }
    __syncthreads();
    atomicAdd(bins + threadIdx.x, own[threadIdx.x]);
}
