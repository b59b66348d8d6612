// The CUDA kernels' own source, compiled for the emulator in device.h, and a way to launch them by name.
//
// This shows that their maths, indexing, barriers and arguments are right. It cannot show their speed.
#include <map>
#include <string>

#include "device.h"

#include "cuda/gather.cu"
#include "cuda/gaussians.cu"
#include "cuda/lists.cu"
#include "cuda/photo_loss.cu"
#include "cuda/resolved.cu"
#include "cuda/sampled.cu"
#include "cuda/sampled_backward.cu"
#include "cuda/sorted.cu"
#include "cuda/sorted_backward.cu"

struct Kernel {
  std::string signature;  // a letter for each parameter: pointer, 64-bit integer or float
  std::function<void(void**)> run;
};

template <class... Parameters, size_t... kIndices>
Kernel wrap(void (*kernel)(Parameters...), std::index_sequence<kIndices...>) {
  return {{(std::is_pointer_v<Parameters>                               ? 'p'
            : std::is_integral_v<Parameters> && sizeof(Parameters) == 8 ? 'i'
            : std::is_same_v<Parameters, float>                         ? 'f'
                                                                        : '?')...},
          [=](void** addresses) { kernel(*static_cast<Parameters*>(addresses[kIndices])...); }};
}

template <class... Parameters>
Kernel wrap(void (*kernel)(Parameters...)) {
  return wrap(kernel, std::index_sequence_for<Parameters...>());
}

#define KERNEL(file, name) {#file "." #name, wrap(name)}
#define BY_SAMPLES(file, name) KERNEL(file, name##_1), KERNEL(file, name##_2), KERNEL(file, name##_4)
#define BY_CHANNELS(file, name) KERNEL(file, name##_4), KERNEL(file, name##_16), KERNEL(file, name##_32)

const std::map<std::string, Kernel> kKernels = {
    KERNEL(gather, gather_1),
    KERNEL(gather, gather_4),
    KERNEL(gather, gather_backward),
    KERNEL(gaussians, project_gaussians),
    KERNEL(gaussians, orient_gaussians),
    KERNEL(gaussians, shade_gaussians),
    KERNEL(gaussians, project_gaussians_backward),
    KERNEL(gaussians, shade_gaussians_backward),
    KERNEL(lists, count_slabs),
    KERNEL(lists, place_by_slab),
    KERNEL(lists, write_keys),
    KERNEL(lists, place_by_key),
    KERNEL(lists, mark_lines),
    KERNEL(photo_loss, photo_loss),
    KERNEL(photo_loss, photo_loss_backward),
    KERNEL(resolved, resolve_few_center),
    KERNEL(resolved, resolve_few_plane),
    KERNEL(resolved, resolve_many_center),
    KERNEL(resolved, resolve_many_plane),
    KERNEL(resolved, resolve_backward_center),
    KERNEL(resolved, resolve_backward_plane),
    BY_SAMPLES(sampled, winners_center),
    BY_SAMPLES(sampled, winners_plane),
    BY_SAMPLES(sampled, winners_volume),
    BY_SAMPLES(sampled_backward, two_winners_center),
    BY_SAMPLES(sampled_backward, two_winners_plane),
    KERNEL(sampled_backward, credit_winners),
    KERNEL(sampled_backward, replay_center),
    KERNEL(sampled_backward, replay_plane),
    BY_CHANNELS(sorted, blend),
    KERNEL(sorted, blend_planes),
    BY_CHANNELS(sorted_backward, blend_backward),
};

extern "C" int kernel_count() { return kKernels.size(); }

extern "C" const char* signature(const char* name) {
  const auto found = kKernels.find(name);
  return found == kKernels.end() ? nullptr : found->second.signature.c_str();
}

// Returns an error, or null.
extern "C" const char* launch(const char* name, unsigned x, unsigned y, unsigned threads, void** addresses) {
  const Kernel& kernel = kKernels.at(name);
  return emulator::run_grid(x, y, threads, [&] { kernel.run(addresses); });
}

extern "C" void seed_schedule(unsigned seed) { emulator::random.seed(seed); }

extern "C" long long take_alpha_count() { return std::exchange(emulator::exponentials, 0); }

extern "C" long long take_byte_count() { return std::exchange(emulator::bytes_loaded, 0); }

#include "driver.h"
