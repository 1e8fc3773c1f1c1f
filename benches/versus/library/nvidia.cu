// The library's baselines, from CUB and cuBLAS. With no scratch memory, each only says how much it needs.
#include <cub/cub.cuh>
#include <cublas_v2.h>

// The buffers are in the order of the Rust side. `sizes` is a length, or a product's m, k and n.
#define BASELINE(name) extern "C" int name(void *scratch, size_t *bytes, void **buffers, const int *sizes, cudaStream_t stream)
#define AT(type, index) (type *)buffers[index]

BASELINE(sum) {
    return cub::DeviceReduce::Sum(scratch, *bytes, AT(float, 0), AT(float, 1), sizes[0], stream);
}

struct LargerMagnitude {
    __device__ float operator()(float a, float b) const { return fabsf(b) > fabsf(a) ? b : a; }
};

BASELINE(reduce) {
    return cub::DeviceReduce::Reduce(scratch, *bytes, AT(float, 0), AT(float, 1), sizes[0], LargerMagnitude(), 0.0f, stream);
}

BASELINE(scan) {
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, AT(float, 0), AT(float, 1), sizes[0], stream);
}

struct IsOdd {
    __device__ bool operator()(unsigned value) const { return value % 2 == 1; }
};

BASELINE(select_odd) {
    return cub::DeviceSelect::If(scratch, *bytes, AT(unsigned, 0), AT(unsigned, 1), AT(unsigned long long, 2), sizes[0], IsOdd(), stream);
}

BASELINE(histogram) {
    return cub::DeviceHistogram::HistogramEven(scratch, *bytes, AT(float, 0), AT(unsigned, 1), 257, 0.0f, 1.0f, sizes[0], stream);
}

BASELINE(sort) {
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, AT(unsigned, 0), AT(unsigned, 1), sizes[0], 0, 32, stream);
}

BASELINE(sort_pairs) {
    return cub::DeviceRadixSort::SortPairs(scratch, *bytes, AT(unsigned, 0), AT(unsigned, 2), AT(unsigned, 1), AT(unsigned, 3), sizes[0], 0, 32, stream);
}

BASELINE(copy) {
    return scratch ? cudaMemcpyAsync(buffers[1], buffers[0], 4ull * sizes[0] * sizes[1], cudaMemcpyDeviceToDevice, stream) : 0;
}

// Its matrices are stored column after column, so it gives the transposed product. The default mode has no TF32.
static int gemm(cudaDataType type, void *scratch, void **buffers, const int *sizes, cudaStream_t stream) {
    static cublasHandle_t handle;
    if (!scratch) return (handle ? 0 : cublasCreate(&handle)) | cublasSetStream(handle, stream);
    const float one = 1, zero = 0;
    const int m = sizes[0], k = sizes[1], n = sizes[2];
    return cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, buffers[1], type, n, buffers[0], type, k, &zero,
                        buffers[2], type, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

BASELINE(gemm_f16) { return gemm(CUDA_R_16F, scratch, buffers, sizes, stream); }
BASELINE(gemm_bf16) { return gemm(CUDA_R_16BF, scratch, buffers, sizes, stream); }
BASELINE(gemm_f32) { return gemm(CUDA_R_32F, scratch, buffers, sizes, stream); }
