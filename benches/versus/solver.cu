// The three kernels of the example `solver`, with no checks.

#define GROUP 256

__device__ double group_sum(double value) {
    __shared__ double of_warps[GROUP / 32];
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    double sum = 0;
    for (int warp = 0; warp < GROUP / 32; warp++) sum += of_warps[warp];
    return sum;
}

__device__ double total(const double *parts) {
    double sum = 0;
    for (int group = threadIdx.x; group < gridDim.x; group += GROUP) sum += parts[group];
    return group_sum(sum);
}

KERNEL multiply(int len, const int *__restrict__ starts, const int *__restrict__ columns, const double *__restrict__ values,
                const double *__restrict__ direction, double *__restrict__ product, double *__restrict__ parts) {
    int row = GLOBAL_X;
    double term = 0;
    if (row < len) {
        double sum = 0;
        for (int at = starts[row], end = starts[row + 1]; at < end; at++) sum += values[at] * direction[columns[at]];
        product[row] = sum;
        term = direction[row] * sum;
    }
    double part = group_sum(term);
    if (threadIdx.x == 0) parts[blockIdx.x] = part;
}

KERNEL advance(int len, const double *__restrict__ curvature, const double *__restrict__ direction,
               const double *__restrict__ product, double *__restrict__ squares, double *__restrict__ x,
               double *__restrict__ residual, double *__restrict__ parts) {
    int row = GLOBAL_X;
    double step = squares[0] / total(curvature), term = 0;
    if (row < len) {
        x[row] += step * direction[row];
        residual[row] -= step * product[row];
        term = residual[row] * residual[row];
    }
    double part = group_sum(term);
    if (threadIdx.x == 0) parts[blockIdx.x] = part;
    if (row == 0) squares[1] = squares[0];
}

KERNEL turn(int len, const double *__restrict__ parts, const double *__restrict__ residual, double *__restrict__ squares,
            double *__restrict__ direction) {
    int row = GLOBAL_X;
    double square = total(parts);
    if (row < len) direction[row] = residual[row] + square / squares[1] * direction[row];
    if (row == 0) squares[0] = square;
}
