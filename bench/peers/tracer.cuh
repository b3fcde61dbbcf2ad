/* The path tracer of examples/common/tracer.lua in CUDA C, with the same scene, hierarchy and
 * random numbers. It checks no index, and uses the device's approximate arithmetic. */
#pragma once

#include <algorithm>
#include <vector>

namespace tracer
{

#define BOTH __host__ __device__ inline

BOTH float3 operator+(float3 a, float3 b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}
BOTH float3 operator-(float3 a, float3 b)
{
    return {a.x - b.x, a.y - b.y, a.z - b.z};
}
BOTH float3 operator*(float3 a, float3 b)
{
    return {a.x * b.x, a.y * b.y, a.z * b.z};
}
BOTH float3 all(float a)
{
    return {a, a, a};
}
BOTH float3 operator*(float a, float3 b)
{
    return all(a) * b;
}
BOTH float dot(float3 a, float3 b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
BOTH float3 least(float3 a, float3 b)
{
    return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z)};
}
BOTH float3 most(float3 a, float3 b)
{
    return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z)};
}

struct Philox {
    unsigned seed, stream, offset = 0, left = 0;
    uint4 words = {};

    BOTH float uniform()
    {
        if (left == 0) {
            words = {offset++, 0, stream, 0};
            for (unsigned round = 0; round < 10; round++) {
                unsigned long long first = words.x * 0xd2511f53ULL;
                unsigned long long second = words.z * 0xcd9e8d57ULL;
                words = {unsigned(second >> 32) ^ words.y ^ (seed + round * 0x9e3779b9U),
                         unsigned(second), unsigned(first >> 32) ^ words.w ^ (round * 0xbb67ae85U),
                         unsigned(first)};
            }
            left = 4;
        }
        unsigned word = words.x;
        words = {words.y, words.z, words.w, words.w};
        left--;
        return float(word >> 8) * 0x1p-24f;
    }
};

#undef BOTH

struct Box {
    float3 low, high;
};

struct Sphere {
    float3 centre;
    float radius;
    float3 colour;
    int is_mirror;
};

constexpr float FAR = 1e30f, NEAR = 1e-3f;
constexpr int BOUNCES = 6, GROUND = -1;

struct Scene {
    std::vector<Sphere> spheres;
    std::vector<Box> boxes;

    explicit Scene(int side) : boxes(2 * side * side)
    {
        for (int k = 0; k < side * side; k++) {
            Philox rng = {1, unsigned(k)};
            float radius = 0.15 + 0.2 * rng.uniform();
            float x = k % side - side / 2 + 0.3 * rng.uniform();
            float z = k / side + 0.3 * rng.uniform();
            float3 colour = {rng.uniform(), rng.uniform(), rng.uniform()};
            spheres.push_back({{x, radius, z}, radius, colour, rng.uniform() < 0.25f});
        }
        build(spheres.data(), side * side, true, 1);
    }

    void build(Sphere *first, int count, bool along_x, int node)
    {
        if (count == 1) {
            boxes[node] = {first->centre - all(first->radius), first->centre + all(first->radius)};
            return;
        }
        std::sort(first, first + count, [&](const Sphere &a, const Sphere &b) {
            return along_x ? a.centre.x < b.centre.x : a.centre.z < b.centre.z;
        });
        build(first, count / 2, !along_x, 2 * node);
        build(first + count / 2, count / 2, !along_x, 2 * node + 1);
        const Box &left = boxes[2 * node], &right = boxes[2 * node + 1];
        boxes[node] = {least(left.low, right.low), most(left.high, right.high)};
    }
};

__device__ inline float3 normalize(float3 a)
{
    return rsqrtf(dot(a, a)) * a;
}

__device__ inline float root(float x)
{
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float distance_to(const Sphere &sphere, float3 origin, float3 direction)
{
    float3 offset = sphere.centre - origin;
    float along = dot(offset, direction);
    float3 aside = offset - along * direction;
    float inside = sphere.radius * sphere.radius - dot(aside, aside);
    float distance = along - root(fmaxf(inside, 0));
    return inside > 0 && distance > NEAR ? distance : FAR;
}

__device__ inline bool meets(const Box &box, float3 origin, float3 inverse, float limit)
{
    float3 a = (box.low - origin) * inverse, b = (box.high - origin) * inverse;
    float3 enter = least(a, b), leave = most(a, b);
    return fmaxf(fmaxf(enter.x, enter.y), fmaxf(enter.z, 0)) <=
           fminf(fminf(leave.x, leave.y), fminf(leave.z, limit));
}

struct View {
    const Sphere *__restrict__ spheres;
    const Box *__restrict__ boxes;
    int count;

    __device__ int nearest(float3 origin, float3 direction, float &limit) const
    {
        float3 inverse = {__fdividef(1, direction.x), __fdividef(1, direction.y),
                          __fdividef(1, direction.z)};
        int stack[32], depth = 1, found = GROUND;
        stack[0] = 1;
        while (depth > 0) {
            int node = stack[--depth];
            if (node >= count) {
                float distance = distance_to(spheres[node - count], origin, direction);
                if (distance < limit) {
                    limit = distance;
                    found = node - count;
                }
            } else if (meets(boxes[node], origin, inverse, limit)) {
                stack[depth++] = 2 * node + 1;
                stack[depth++] = 2 * node;
            }
        }
        return found;
    }

    __device__ float3 radiance(float3 origin, float3 direction, Philox &rng) const
    {
        float3 colour = all(1);
        for (int bounce = 0; bounce < BOUNCES; bounce++) {
            float distance = direction.y < 0 ? __fdividef(-origin.y, direction.y) : FAR;
            int found = nearest(origin, direction, distance);
            if (distance >= FAR)
                return colour * (all(1) - direction.y * float3{0.6f, 0.4f, 0});
            origin = origin + distance * direction;
            float3 normal = {0, 1, 0}, tint = all(0.5f);
            bool is_mirror = false;
            if (found != GROUND) {
                const Sphere &sphere = spheres[found];
                normal = __fdividef(1, sphere.radius) * (origin - sphere.centre);
                tint = sphere.colour;
                is_mirror = sphere.is_mirror;
            }
            if (is_mirror) {
                direction = direction - 2 * dot(direction, normal) * normal;
                tint = all(0.6f) + 0.4f * tint;
            } else {
                float y = 2 * rng.uniform() - 1, angle = 6.2831853f * rng.uniform();
                float radius = root(1 - y * y);
                direction =
                    1.001f * normal + float3{radius * __cosf(angle), y, radius * __sinf(angle)};
            }
            colour = colour * tint;
            direction = normalize(direction);
        }
        return all(0);
    }
};

/* The grid covers the picture exactly. */
__global__ void render(View view, float3 *light, int width, int samples)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    Philox rng = {2, unsigned(y * width + x)};
    float3 sum = {};
    for (int sample = 0; sample < samples; sample++) {
        float down = __fdividef(y + rng.uniform(), width);
        float across = __fdividef(x + rng.uniform(), width);
        float3 direction = normalize({across - 0.5f, 0.06f - down, 0.9f});
        sum = sum + view.radiance({0.6f, 1.8f, -3}, direction, rng);
    }
    light[y * width + x] = __fdividef(1, samples) * sum;
}

} // namespace tracer
