// One function for each GPU op of the tile dialect, under the op's name. Its attributes are the
// template arguments, in alphabetical order; its results come first, by reference; and a vector is
// passed lane by lane.

typedef unsigned u32;
typedef unsigned long long u64;
#define INLINE __device__ __forceinline__

INLINE u32 shared(const char *address) { return (u32)__cvta_generic_to_shared(address); }

// Every kernel begins and ends with these two, which fill an `abi::Stamps` for a profile.
INLINE u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
  return time;
}

INLINE void stamp_start(char *stamps) {
  if (stamps && blockIdx.x == 0 && threadIdx.x == 0)
    ((u64 *)stamps)[1] = nanoseconds();
}

INLINE void stamp_end(char *stamps) {
  if (stamps && threadIdx.x % 32 == 0)
    asm volatile("red.global.max.u64 [%0], %1;" ::"l"(stamps + blockIdx.x % 32 * 128),
                 "l"(nanoseconds()));
}

INLINE void thread(u32 &result) { result = threadIdx.x; }

template <int Id, int Threads>
INLINE void barrier() {
  asm volatile("bar.sync %0, %1;" ::"n"(Id), "n"(Threads) : "memory");
}

INLINE void sync_warp() { __syncwarp(); }

INLINE void await_inputs() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

INLINE void start_next() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

INLINE void core(u32 &result) { asm volatile("mov.u32 %0, %%smid;" : "=r"(result)); }

template <int Nanoseconds>
INLINE void sleep_for() {
  __nanosleep(Nanoseconds);
}

INLINE void peek(u32 &word, char *address) { word = *(volatile u32 *)address; }

INLINE void count_off(u32 &number, char *counter, u32 last) {
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(number)
               : "l"(counter), "r"(last)
               : "memory");
}

INLINE void atomic_add(u32 &old, char *address, u32 value) {
  old = atomicAdd((u32 *)address, value);
}

INLINE void shuffle(u32 &result, u32 value, u32 lane) { result = __shfl_sync(~0U, value, lane); }

INLINE void warp_sum(u32 &result, u32 value) { result = __reduce_add_sync(~0U, value); }

INLINE void warp_max(u32 &result, u32 value) { result = __reduce_max_sync(~0U, value); }

INLINE void pick_bytes(u32 &result, u32 low, u32 high, u32 nibbles) {
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(nibbles));
}

template <int Bytes>
INLINE void prefetch(char *address) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "n"(Bytes));
}

INLINE void read(u32 &word, char *address) { word = *(u32 *)address; }

INLINE void fast_exp2(float &result, float value) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
}

template <bool Relu>
INLINE void pack_bf16(u32 &pair, float low, float high) {
  if constexpr (Relu)
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
}

INLINE void widen_f16(float &result, u32 bits) {
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"((unsigned short)bits));
}

INLINE void mul_bf16(u32 &pair, u32 lhs, u32 rhs) {
  asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(pair) : "r"(lhs), "r"(rhs));
}

template <int Arrivals>
INLINE void mbarrier_init(char *barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared(barrier)), "n"(Arrivals)
               : "memory");
}

INLINE void mbarrier_drop(char *barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(shared(barrier)) : "memory");
}

INLINE void mbarrier_arrive(char *barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared(barrier)) : "memory");
}

INLINE void mbarrier_sync(char *barrier) {
  asm volatile("{ .reg .pred done; .reg .b64 phase;\n"
               "mbarrier.arrive.shared::cta.b64 phase, [%0];\n"
               "again: mbarrier.try_wait.shared::cta.b64 done, [%0], phase;\n"
               "@!done bra again; }" ::"r"(shared(barrier))
               : "memory");
}

INLINE void mbarrier_wait(char *barrier, u32 parity) {
  asm volatile("{ .reg .pred done;\n"
               "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra again; }" ::"r"(shared(barrier)),
               "r"(parity)
               : "memory");
}

INLINE void mbarrier_test(bool &ended, char *barrier, u32 parity) {
  u32 word;
  asm volatile("{ .reg .pred done;\n"
               "mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;\n"
               "selp.u32 %0, 1, 0, done; }"
               : "=r"(word)
               : "r"(shared(barrier)), "r"(parity)
               : "memory");
  ended = word;
}

// Data that is read `Once` is the first to leave L2, so that activations and caches stay.
template <int Bytes, bool Once>
INLINE void bulk_copy(char *to, char *from, char *barrier) {
  u64 policy;
  if constexpr (Once)
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;\n"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
               "[%0], [%1], %3, [%2], %4;" ::"r"(shared(to)),
               "l"(from), "r"(shared(barrier)), "n"(Bytes), "l"(policy)
               : "memory");
}

INLINE void copy(char *to, char *from, bool valid) {
  asm volatile("{ .reg .pred skip; setp.eq.b32 skip, %2, 0;\n"
               "cp.async.cg.shared.global [%0], [%1], 16, skip; }" ::"r"(shared(to)),
               "l"(from), "r"((u32)valid)
               : "memory");
}

INLINE void copy_arrive(char *barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared(barrier))
               : "memory");
}

INLINE void copy_wait() { asm volatile("cp.async.wait_all;" ::: "memory"); }

INLINE void copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
INLINE void copy_group_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

INLINE void proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <int Count, bool Raise>
INLINE void set_registers() {
  if constexpr (Raise)
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
  else
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

INLINE void load_matrix(u32 &a, u32 &b, u32 &c, u32 &d, char *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(shared(row))
               : "memory");
}

INLINE void load_matrix_transposed(u32 &a, u32 &b, u32 &c, u32 &d, char *column) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(shared(column))
               : "memory");
}

INLINE void store_matrix_transposed(char *column, u32 a, u32 b, u32 c, u32 d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared(column)),
               "r"(a), "r"(b), "r"(c), "r"(d)
               : "memory");
}

INLINE void store_matrix(char *row, u32 a, u32 b, u32 c, u32 d) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared(row)), "r"(a),
      "r"(b), "r"(c), "r"(d)
      : "memory");
}

INLINE void mma(float &d0, float &d1, float &d2, float &d3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0,
                u32 b1, float c0, float c1, float c2, float c3) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
      : "=f"(d0), "=f"(d1), "=f"(d2), "=f"(d3)
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1), "f"(c0), "f"(c1), "f"(c2), "f"(c3));
}

// Fields count 16 bytes. Eight rows lie 1,024 bytes from the next eight, and bit 62 is the swizzle.
template <int PanelBytes>
INLINE void descriptor(u64 &result, char *start) {
  result = (shared(start) & 0x3FFFF) >> 4 | u64(PanelBytes >> 4) << 16 | 64ULL << 32 | 1ULL << 62;
}

// Keeps the compiler from moving a use of a register across the instructions beside this.
INLINE void pin(float &value) { asm volatile("" : "+f"(value)::"memory"); }

template <typename... Sums>
INLINE void wgmma_begin(Sums &...sums) {
  (pin(sums), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

template <typename... Sums>
INLINE void wgmma_claim(Sums &...sums) {
  (pin(sums), ...);
}

template <typename... Sums>
INLINE void wgmma_finish(Sums &...sums) {
  wgmma_wait<0>();
  wgmma_claim(sums...);
}
