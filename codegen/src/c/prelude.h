// What OpenCL and CUDA spell differently. All that follows is the same text for both.
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define ADDRESS(pointer) ((u64)(pointer))
#define AT(type, address) (*(__global type *)(address))
#define THREAD get_local_id(0)
#define THREADS get_local_size(0)
#define GROUP get_group_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define CLAIM(word, status) (atomic_cmpxchg(word, 0u, status) == 0u)
#define MUL_HIGH mul_hi
#define AS_F32 as_float
#define AS_F64 as_double
#define F32_BITS as_uint
#define F64_BITS as_ulong
#else
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void __launch_bounds__(MOST_THREADS)
#define GLOBAL
#define SHARED __shared__
#define ADDRESS(pointer) ((u64)__cvta_generic_to_global(pointer))
#define AT(type, address) (*(type *)__cvta_global_to_generic(address))
#define THREAD threadIdx.x
#define THREADS blockDim.x
#define GROUP blockIdx.x
#define BARRIER __syncthreads()
#define CLAIM(word, status) (atomicCAS((u32 *)(word), 0u, status) == 0u)
#define MUL_HIGH __umul64hi
#define AS_F32 __uint_as_float
#define AS_F64(bits) __longlong_as_double((i64)(bits))
#define F32_BITS __float_as_uint
#define F64_BITS(value) ((u64)__double_as_longlong(value))
#endif
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef float f32;
typedef double f64;

// Where a device divides floats roughly, the root or the quotient in doubles rounds to the right one.
#ifdef DIVIDES_ROUGHLY
#define EXACT(value) ((f64)(value))
#else
#define EXACT(value) (value)
#endif

// The first thread to fail leaves its status and operands at the start of the frame.
#define STATUS ((volatile GLOBAL u32 *)p0)
#define FAIL(status) \
    failed = 1; \
    if (CLAIM(STATUS, (u32)(status))) { ((GLOBAL u64 *)p0)[1] = first; ((GLOBAL u64 *)p0)[2] = second; }
// The flag that stops a kernel is in the host's memory, so it is seldom read.
#define BEGIN \
    u64 failed = *STATUS, first = 0, second = 0; \
    u32 polls = 0; \
    if (THREAD == 0 && GROUP % 64 == 63 && *stop != 0u) { FAIL(CANCELLED) }
#define INTERRUPTED (++polls % 32u == 0u && (*STATUS != 0u || (polls % 1024u == 0u && *stop != 0u)))
