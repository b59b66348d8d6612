// Runs the CUDA kernels' own source on a CPU, one thread after another.
//
// It shows that their maths, indexing and arguments are right. It cannot show races or speed. It also
// stands in for the few calls of the CUDA driver that the launcher makes.
#include <math.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline

struct {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

using std::min;

unsigned __float_as_uint(float x) {
  unsigned bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

void atomicMin(unsigned long long* slot, unsigned long long value) { *slot = min(*slot, value); }

void atomicAdd(float* sum, float value) { *sum += value; }

int atomicAdd(int* sum, int value) { return std::exchange(*sum, *sum + value); }

#include "cuda/kernels.cu"

struct Kernel {
  std::string signature;  // a letter for each parameter, as ctypes has them
  std::function<void(void**)> run;
};

template <class... Parameters, size_t... kIndices>
Kernel wrap(void (*kernel)(Parameters...), std::index_sequence<kIndices...>) {
  return {{(std::is_pointer_v<Parameters>           ? 'P'
            : std::is_same_v<Parameters, long long> ? 'l'
            : std::is_same_v<Parameters, float>     ? 'f'
                                                    : '?')...},
          [=](void** addresses) { kernel(*static_cast<Parameters*>(addresses[kIndices])...); }};
}

template <class... Parameters>
Kernel wrap(void (*kernel)(Parameters...)) {
  return wrap(kernel, std::index_sequence_for<Parameters...>());
}

#define KERNEL(name) \
  { #name, wrap(name) }
const std::map<std::string, Kernel> kKernels = {
    KERNEL(project_gaussians),       KERNEL(shade_gaussians), KERNEL(list_by_size),
    KERNEL(orient_gaussians),        KERNEL(scatter_center),  KERNEL(scatter_plane),
    KERNEL(scatter_volume),          KERNEL(gather),          KERNEL(rows_backward),
    KERNEL(winners_backward),        KERNEL(replay),          KERNEL(project_gaussians_backward),
    KERNEL(shade_gaussians_backward)};

extern "C" const char* signature(const char* name) { return kKernels.at(name).signature.c_str(); }

// Backwards, so that nothing can lean on lower ids arriving first.
extern "C" void launch(const char* name, unsigned blocks, unsigned threads, void** addresses) {
  const Kernel& kernel = kKernels.at(name);
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel.run(addresses);
  }
}

namespace driver {

constexpr int kInvalid = 1;
constexpr long kContext = 0xC0, kStream = 0x57;  // test_cuda_build.py passes this stream
long current = 0;

int succeed() { return 0; }
int get_device(int* device, int ordinal) { return *device = ordinal, 0; }
int retain_context(long* context, int) { return *context = kContext, 0; }
int push_context(long context) { return current = context, 0; }
int pop_context(long* context) { return *context = std::exchange(current, 0), 0; }

int load_module(const void** module, const void* image) {
  *module = image;
  return current == kContext && std::memcmp(image, "\177ELF", 4) == 0 ? 0 : kInvalid;
}

int get_function(const char** function, const void*, const char* name) {
  *function = kKernels.find(name)->first.c_str();
  return 0;
}

int launch_kernel(const char* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, long stream, void** addresses, void** extra) {
  if (current != kContext || stream != kStream || !gx || gy * gz * by * bz != 1 || shared || extra)
    return kInvalid;
  return launch(function, gx, bx, addresses), 0;
}

}  // namespace driver

extern "C" int cuGetProcAddress_v2(const char* name, void** address, int, unsigned long long, int*) {
  static std::map<std::string, void*> calls = {{"cuInit", (void*)driver::succeed},
                                               {"cuDeviceGet", (void*)driver::get_device},
                                               {"cuDevicePrimaryCtxRetain", (void*)driver::retain_context},
                                               {"cuCtxPushCurrent", (void*)driver::push_context},
                                               {"cuCtxPopCurrent", (void*)driver::pop_context},
                                               {"cuModuleLoadData", (void*)driver::load_module},
                                               {"cuModuleGetFunction", (void*)driver::get_function},
                                               {"cuLaunchKernel", (void*)driver::launch_kernel}};
  *address = calls[name];
  return 0;
}
