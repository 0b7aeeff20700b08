// C = A * B in half precision on tensor cores, with a pipeline of cp.async copies.
//
// A is m x k and B is k x n, both by rows. A block of 128 threads computes a 64 x 64 tile of C, and each
// of its four warps 16 rows of that tile. m and n are multiples of 64, and k of 32.
// -DBROKEN=1 leaves one group too many in flight, so that a tile is read while it still arrives.
#ifndef BROKEN
#define BROKEN 0
#endif

constexpr int TILE = 64, STEP = 32, STAGES = 3, THREADS = 128;
typedef unsigned short half_bits;

static __device__ __forceinline__ unsigned shared_address(const void *pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// Starts to copy a ROWS x COLUMNS tile, 16 bytes at a time. Past the end of k, it fills in zeros.
template <int ROWS, int COLUMNS>
static __device__ __forceinline__ void fetch(half_bits (*to)[COLUMNS], const half_bits *from, long stride, bool exists) {
#pragma unroll
  for (int pass = 0; pass < ROWS * COLUMNS / 8 / THREADS; pass++) {
    unsigned chunk = pass * THREADS + threadIdx.x, row = chunk / (COLUMNS / 8), column = chunk % (COLUMNS / 8) * 8;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(&to[row][column])), "l"(from + row * stride + column), "r"(exists ? 16 : 0) : "memory");
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void matmul(const half_bits *a, const half_bits *b, float *c, int n, int k) {
  __shared__ __align__(16) half_bits a_tiles[STAGES][TILE][STEP], b_tiles[STAGES][STEP][TILE];
  unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  a += (long)blockIdx.y * TILE * k;
  b += blockIdx.x * TILE;

  auto start_stage = [&](int stage, int from) {
    fetch<TILE, STEP>(a_tiles[stage], a + from, k, from < k);
    fetch<STEP, TILE>(b_tiles[stage], b + (long)from * n, n, from < k);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  for (int stage = 0; stage < STAGES - 1; stage++) start_stage(stage, stage * STEP);

  float sums[TILE / 8][4] = {};
  int reading = 0, writing = STAGES - 1;
#pragma unroll 1
  for (int done = 0; done < k; done += STEP) {
    // Each thread waits for its own copies of this stage; the barrier extends that to everyone's.
    asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2 + BROKEN) : "memory");
    __syncthreads();
    // Everyone has also finished with the stage of the last trip, so it can be refilled.
    start_stage(writing, done + (STAGES - 1) * STEP);
#pragma unroll
    for (int depth = 0; depth < STEP; depth += 16) {
      unsigned x[4], y[2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                   : "r"(shared_address(&a_tiles[reading][warp * 16 + lane % 16][depth + lane / 16 * 8])) : "memory");
#pragma unroll
      for (int part = 0; part < TILE / 8; part++) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(y[0]), "=r"(y[1]) : "r"(shared_address(&b_tiles[reading][depth + lane % 16][part * 8])) : "memory");
        float *sum = sums[part];
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
            : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
      }
    }
    writing = reading;
    reading = reading == STAGES - 1 ? 0 : reading + 1;
  }
  asm volatile("cp.async.wait_all;" ::: "memory");

  c += (long)(blockIdx.y * TILE + warp * 16 + lane / 4) * n + blockIdx.x * TILE + lane % 4 * 2;
#pragma unroll
  for (int part = 0; part < TILE / 8; part++) {
    *(float2 *)(c + part * 8) = make_float2(sums[part][0], sums[part][1]);
    *(float2 *)(c + 8L * n + part * 8) = make_float2(sums[part][2], sums[part][3]);
  }
}
