// The same algorithms in CUDA C. They check nothing, index with 32 bits, and take all buffers of their problem.

#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__

static __device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

KERNEL times_vectors(IN(float4) matrix, IN(float4) vectors, OUT(float) products, int rows, int columns) {
    const int row = GLOBAL_X / 32, lane = threadIdx.x % 32, quads = columns / 4;
    if (row >= rows) return;
    float sum = 0;
    for (int quad = lane; quad < quads; quad += 32) {
        const float4 a = matrix[row * quads + quad], x = vectors[blockIdx.y * quads + quad];
        sum += a.x * x.x + a.y * x.y + a.z * x.z + a.w * x.w;
    }
    sum = warp_sum(sum);
    if (lane == 0) products[blockIdx.y * rows + row] = sum;
}

KERNEL factor_diagonal(float *m, int n, int at) {
    __shared__ float tile[16][16];
    const int x = threadIdx.x, y = threadIdx.y;
    tile[y][x] = m[(at + y) * n + at + x];
    for (int k = 0; k < 15; ++k) {
        __syncthreads();
        if (x == k && y > k) tile[y][k] /= tile[k][k];
        __syncthreads();
        if (x > k && y > k) tile[y][x] -= tile[y][k] * tile[k][x];
    }
    m[(at + y) * n + at + x] = tile[y][x];
}

KERNEL solve_perimeter(float *m, int n, int at) {
    __shared__ float diagonal[16][16], top[16][16], left[16][16];
    const int x = threadIdx.x, y = threadIdx.y, far = at + (blockIdx.x + 1) * 16;
    diagonal[y][x] = m[(at + y) * n + at + x];
    top[y][x] = m[(at + y) * n + far + x];
    left[y][x] = m[(far + y) * n + at + x];
    for (int k = 0; k < 16; ++k) {
        __syncthreads();
        if (x == k) left[y][k] /= diagonal[k][k];
        __syncthreads();
        if (y > k) top[y][x] -= diagonal[y][k] * top[k][x];
        if (x > k) left[y][x] -= left[y][k] * diagonal[k][x];
    }
    m[(at + y) * n + far + x] = top[y][x];
    m[(far + y) * n + at + x] = left[y][x];
}

KERNEL update_rest(float *m, int n, int at) {
    __shared__ float top[16][16], left[16][16];
    const int x = threadIdx.x, y = threadIdx.y, column = at + 16 + GLOBAL_X, row = at + 16 + GLOBAL_Y;
    top[y][x] = m[(at + y) * n + column];
    left[y][x] = m[row * n + at + x];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += left[y][k] * top[k][x];
    m[row * n + column] -= sum;
}

KERNEL __launch_bounds__(256) multiply(IN(float) a, IN(float) b, OUT(float) c, int n) {
    __shared__ float from_a[8][128], from_b[8][128];
    const int item = threadIdx.x, top = blockIdx.y * 128, left = blockIdx.x * 128, x = item % 16, y = item / 16;
    float sums[8][8] = {};
    for (int start = 0; start < n; start += 8) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            from_a[item % 2 * 4 + i][item / 2] = a[(top + item / 2) * n + start + item % 2 * 4 + i];
            from_b[item / 128 + 2 * i][item % 128] = b[(start + item / 128 + 2 * i) * n + left + item % 128];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            float column[8], row[8];
#pragma unroll
            for (int i = 0; i < 8; ++i) column[i] = from_a[k][y * 8 + i], row[i] = from_b[k][i * 16 + x];
#pragma unroll
            for (int i = 0; i < 8; ++i)
#pragma unroll
                for (int j = 0; j < 8; ++j) sums[i][j] += column[i] * row[j];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) c[(top + y * 8 + i) * n + left + j * 16 + x] = sums[i][j];
}

KERNEL __launch_bounds__(128) attend(IN(float) queries, IN(float) keys, IN(float) values, OUT(float) results, int tokens) {
    __shared__ float key_tile[64 * 32], value_tile[64 * 32];
    const int first = blockIdx.y * tokens, own = (first + GLOBAL_X) * 32;
    float query[32], mixed[32] = {}, most = __int_as_float(0xff800000), total = 0;
#pragma unroll
    for (int d = 0; d < 32; ++d) query[d] = queries[own + d];
    for (int start = 0; start < tokens; start += 64) {
        for (int i = threadIdx.x; i < 64 * 32; i += 128) {
            key_tile[i] = keys[(first + start) * 32 + i];
            value_tile[i] = values[(first + start) * 32 + i];
        }
        __syncthreads();
        for (int key = 0; key < 64; ++key) {
            float score = 0;
#pragma unroll
            for (int d = 0; d < 32; ++d) score += query[d] * key_tile[key * 32 + d];
            const float new_most = fmaxf(most, score), fade = expf(most - new_most), weight = expf(score - new_most);
#pragma unroll
            for (int d = 0; d < 32; ++d) mixed[d] = mixed[d] * fade + weight * value_tile[key * 32 + d];
            most = new_most, total = total * fade + weight;
        }
        __syncthreads();
    }
#pragma unroll
    for (int d = 0; d < 32; ++d) results[own + d] = mixed[d] / total;
}

KERNEL sparse_product(IN(unsigned) start, IN(unsigned) column, IN(double) value, IN(double) x, OUT(double) y, int rows) {
    const int row = GLOBAL_X;
    if (row >= rows) return;
    double sum = 0;
    for (int j = start[row], end = start[row + 1]; j < end; ++j) sum += value[j] * x[column[j]];
    y[row] = sum;
}

KERNEL start_search(IN(unsigned) start, IN(unsigned) edges, unsigned *levels, int nodes) {
    if (GLOBAL_X < nodes) levels[GLOBAL_X] = GLOBAL_X == 0 ? 0 : ~0u;
}

KERNEL visit(IN(unsigned) start, IN(unsigned) edges, unsigned *levels, int nodes, unsigned level) {
    const int node = GLOBAL_X;
    if (node >= nodes || levels[node] != level) return;
    for (int edge = start[node], end = start[node + 1]; edge < end; ++edge) {
        if (levels[edges[edge]] == ~0u) levels[edges[edge]] = level + 1;
    }
}

KERNEL repel(IN(unsigned) start, IN(float3) positions, OUT(float3) forces, int count, int side) {
    if (GLOBAL_X >= count) return;
    const float3 own = positions[GLOBAL_X];
    const int x = own.x, y = own.y, z = own.z;
    float3 force = {};
    for (int cz = max(z - 1, 0); cz <= min(z + 1, side - 1); ++cz)
        for (int cy = max(y - 1, 0); cy <= min(y + 1, side - 1); ++cy)
            for (int cx = max(x - 1, 0); cx <= min(x + 1, side - 1); ++cx) {
                const int cell = (cz * side + cy) * side + cx;
                for (int other = start[cell], end = start[cell + 1]; other < end; ++other) {
                    const float3 at = positions[other];
                    const float dx = own.x - at.x, dy = own.y - at.y, dz = own.z - at.z;
                    const float square = dx * dx + dy * dy + dz * dz;
                    if (square < 1) {
                        const float push = (1 - square) * rsqrtf(square + 0.01f);
                        force.x += dx * push, force.y += dy * push, force.z += dz * push;
                    }
                }
            }
    forces[GLOBAL_X] = force;
}

KERNEL assign(IN(float) points, IN(float) centres, OUT(unsigned) nearest, int count, int dimensions, int clusters) {
    const int point = GLOBAL_X;
    if (point >= count) return;
    int best = 0;
    float least = __int_as_float(0x7f800000);
    for (int i = 0; i < clusters; ++i) {
        float distance = 0;
        for (int d = 0; d < dimensions; ++d) {
            const float apart = points[d * count + point] - centres[i * dimensions + d];
            distance += apart * apart;
        }
        if (distance < least) best = i, least = distance;
    }
    nearest[point] = best;
}

KERNEL align(IN(unsigned char) first, IN(unsigned char) second, OUT(int) scores) {
    __shared__ int table[65][66];
    __shared__ unsigned char across[64];
    const int row = threadIdx.x, letter = first[GLOBAL_X];
    across[row] = second[GLOBAL_X];
    table[row + 1][0] = table[0][row + 1] = -row - 1;
    if (row == 0) table[0][0] = 0;
    for (int step = 0; step < 127; ++step) {
        __syncthreads();
        const int column = step - row;
        if (column >= 0 && column < 64) {
            const int paired = table[row][column] + (letter == across[column] ? 2 : -1);
            table[row + 1][column + 1] = max(paired, max(table[row][column + 1], table[row + 1][column]) - 1);
        }
    }
    if (row == 63) scores[blockIdx.x] = table[64][64];
}

KERNEL convolve(IN(float) image, IN(float) weights, OUT(float) result, int width, int height) {
    const int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int dy = -3; dy <= 3; ++dy)
        for (int dx = -3; dx <= 3; ++dx) {
            const int column = x + dx, row = y + dy;
            if (column >= 0 && column < width && row >= 0 && row < height) {
                sum += weights[(dy + 3) * 7 + dx + 3] * image[row * width + column];
            }
        }
    result[y * width + x] = sum;
}

KERNEL butterflies(float2 *even, float2 *odd, unsigned half, unsigned span, int is_odd) {
    IN(float2) from = is_odd ? even : odd;
    OUT(float2) to = is_odd ? odd : even;
    const unsigned i = GLOBAL_X, k = i % span;
    if (i >= half) return;
    float sin, cos;
    sincosf(-3.14159274f * k / span, &sin, &cos);
    const float2 p = from[i], q = from[i + half];
    const float c = q.x * cos - q.y * sin, d = q.x * sin + q.y * cos;
    const unsigned at = i / span * 2 * span + k;
    to[at] = make_float2(p.x + c, p.y + d);
    to[at + span] = make_float2(p.x - c, p.y - d);
}

static __device__ float block_sum(float value) {
    __shared__ float partial[8];
    value = warp_sum(value);
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < 8 ? partial[threadIdx.x % 32] : 0);
}

KERNEL normalise(IN(float) rows, IN(float) gains, OUT(float) results, int width) {
    const float *row = rows + blockIdx.x * width;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += 256) sum += row[i];
    const float mean = block_sum(sum) / width;
    for (int i = threadIdx.x; i < width; i += 256) squares += (row[i] - mean) * (row[i] - mean);
    const float scale = rsqrtf(block_sum(squares) / width + 1e-5f);
    for (int i = threadIdx.x; i < width; i += 256) results[blockIdx.x * width + i] = (row[i] - mean) * scale * gains[i];
}
