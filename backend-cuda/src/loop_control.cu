// Decides whether a loop of a graph has another round. It runs as one warp: before the loop, and at the end of its body.

typedef unsigned long long u64;

// The layout of `FaultReport`.
struct Slot {
    unsigned site;
    u64 item[3], values[8];
};

// The driver supplies it when the module is loaded.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64 condition, unsigned value);

// `slots` has one for each node. The loop's first node, `start`, cannot fault, so its slot counts the rounds. A fault in the
// first `checked` slots ends the loop. Before the loop, `flag` is null.
extern "C" __global__ void control(u64 condition, Slot *slots, u64 start, u64 checked, const unsigned *flag, u64 most) {
    u64 rounds = flag ? slots[start].item[0] + 1 : 0;
    bool goes_on = !flag || (*flag != 0 && rounds < most);
    for (u64 slot = threadIdx.x; slot < checked; slot += blockDim.x) {
        goes_on &= slots[slot].site == 0;
    }
    goes_on = __all_sync(~0u, goes_on);
    if (threadIdx.x == 0) {
        slots[start].item[0] = rounds;
        cudaGraphSetConditional(condition, goes_on);
    }
}
