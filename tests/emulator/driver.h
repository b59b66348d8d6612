// Stands in for the few calls of the CUDA driver that the launcher makes, so that the real bindings can load
// the emulator as libcuda.
#pragma once

namespace driver {

constexpr int kInvalid = 1, kNotFound = 500;
constexpr long kContext = 0xC0, kStream = 0x57;  // STREAM in __init__.py
long current = 0;
bool runs_kernels = true;

int succeed() { return 0; }
int get_version(int* version) {
  return *version = std::getenv("DRIVER") ? std::atoi(std::getenv("DRIVER")) : 12080, 0;
}
int get_device(int* device, int ordinal) { return *device = ordinal, 0; }
int retain_context(long* context, int) { return *context = kContext, 0; }
int push_context(long context) { return current = context, 0; }
int pop_context(long* context) { return *context = std::exchange(current, 0), 0; }

int load_module(const void** module, const char* image) {
  *module = image;
  const bool is_code = std::memcmp(image, "\177ELF", 4) == 0 || std::strstr(image, ".target sm_");
  return current == kContext && is_code ? 0 : kInvalid;
}

int get_function(const char** function, const void*, const char* name) {
  for (const auto& [known, kernel] : kKernels) {
    if (known.substr(known.find('.') + 1) == name) return *function = known.c_str(), 0;
  }
  return kNotFound;
}

int launch_kernel(const char* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, long stream, void** addresses, void** extra) {
  if (current != kContext || stream != kStream || gz * by * bz != 1 || shared || extra) return kInvalid;
  return runs_kernels && launch(function, gx, gy, bx, addresses) ? kInvalid : 0;
}

}  // namespace driver

// From then on a launch returns at once, which leaves only the host's time to be measured.
extern "C" void skip_kernels() { driver::runs_kernels = false; }

extern "C" int cuGetProcAddress_v2(const char* name, void** address, int, unsigned long long, int*) {
  static std::map<std::string, void*> calls = {{"cuInit", (void*)driver::succeed},
                                               {"cuDriverGetVersion", (void*)driver::get_version},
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
