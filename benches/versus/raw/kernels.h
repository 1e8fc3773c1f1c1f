// The baselines' kernels. They check nothing, and index with 32 bits.

KERNEL tiny(float a, GLOBAL const float *x, GLOBAL float *y) {
    y[LOCAL_X] += a * x[LOCAL_X];
}

KERNEL saxpy(float a, GLOBAL const float4 *__restrict__ x, GLOBAL float4 *__restrict__ y) {
    const float4 p = x[GLOBAL_X];
    float4 q = y[GLOBAL_X];
    q.x += a * p.x; q.y += a * p.y; q.z += a * p.z; q.w += a * p.w;
    y[GLOBAL_X] = q;
}

KERNEL slowly(unsigned rounds, GLOBAL const unsigned *from, int from_at, GLOBAL unsigned *to, int to_at) {
    unsigned state = GLOBAL_X + 1;
    for (unsigned round = 0; round < rounds; ++round) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    to[to_at + GLOBAL_X] = from[from_at + GLOBAL_X + (state == 0)] + 1;
}

KERNEL merge(GLOBAL const unsigned *__restrict__ views, GLOBAL unsigned *scene) {
    unsigned merged = 0;
    for (int camera = 0; camera < 8; ++camera) merged += views[camera * 32 + LOCAL_X];
    scene[LOCAL_X] = merged / 8;
}

KERNEL relax(GLOBAL const float *__restrict__ around, GLOBAL float *__restrict__ next, int width) {
    const int x = GLOBAL_X;
#pragma unroll
    for (int row = 1; row <= 4; ++row) {
        const int at = (4 * GLOBAL_Y + row) * width + x;
        next[at - width] = x == 0 || x == width - 1
            ? around[at]
            : (around[at - 1] + around[at + 1] + around[at - width] + around[at + width]) * 0.25f;
    }
}

KERNEL advance(float dt, GLOBAL const float4 *__restrict__ bodies, GLOBAL float *velocities, GLOBAL float4 *next, int count) {
    SHARED float4 tile[128];
    const int i = GLOBAL_X;
    float4 body = bodies[i];
    float x = 0, y = 0, z = 0;
    for (int start = 0; start < count; start += 128) {
        tile[LOCAL_X] = bodies[start + LOCAL_X];
        BARRIER;
#pragma unroll 16
        for (int k = 0; k < 128; ++k) {
            const float4 other = tile[k];
            const float dx = other.x - body.x, dy = other.y - body.y, dz = other.z - body.z;
            const float inverse = RSQRT(dx * dx + dy * dy + dz * dz + 0.01f);
            const float scale = other.w * inverse * inverse * inverse;
            x += dx * scale; y += dy * scale; z += dz * scale;
        }
        BARRIER;
    }
    body.x += (velocities[3 * i] += x * dt) * dt;
    body.y += (velocities[3 * i + 1] += y * dt) * dt;
    body.z += (velocities[3 * i + 2] += z * dt) * dt;
    next[i] = body;
}

KERNEL bounded_saxpy(float a, GLOBAL const float *x, GLOBAL float *y, unsigned len) {
    if (GLOBAL_X < len) y[GLOBAL_X] += a * x[GLOBAL_X];
}
