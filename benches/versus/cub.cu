// CUB's sum and scan. With no scratch memory, each only says how much it needs.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

extern "C" int sum(void *scratch, size_t *bytes, const float *from, float *to, int len, cudaStream_t stream) {
    return cub::DeviceReduce::Sum(scratch, *bytes, from, to, len, stream);
}

extern "C" int scan(void *scratch, size_t *bytes, const float *from, float *to, int len, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, from, to, len, stream);
}
