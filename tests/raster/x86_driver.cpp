// Runs the CPU stages without Python, so that the x86 builds can be tested under an emulator.
// Reads a scene from standard input and writes the results to standard output, as raw arrays.
#include <cstdio>
#include <vector>

#include "cpu/stages.h"

template <class T>
std::vector<T> take(long count) {
  std::vector<T> values(count);
  values.resize(std::fread(values.data(), sizeof(T), count, stdin));
  return values;
}

template <class T>
void give(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

int main() {
  const auto sizes = take<int>(5);
  const int count = sizes[0], channels = sizes[1], width = sizes[2], height = sizes[3], spp = sizes[4];
  const auto means = take<float>(3 * count), quats = take<float>(4 * count), scales = take<float>(3 * count);
  const auto opacities = take<float>(count), rows = take<float>(count * channels);
  const auto viewmat = take<float>(16), K = take<float>(9);

  std::vector<ls::Footprint> footprints(count);
  std::vector<int> radii(2 * count), ids(spp * width * height);
  std::vector<float> image(width * height * channels), alphas(width * height);
  ls::project_all({count, means.data(), quats.data(), scales.data(), opacities.data()},
                  {viewmat.data(), K.data(), width, height, 0.01f, 1e10f, 0.0f, 0.3f}, footprints.data(),
                  radii.data(), 2);
  const ls::Screen screen = {count, footprints.data(), radii.data(), width, height};
  const ls::Canvas canvas = {channels, rows.data(), image.data(), alphas.data()};
  ls::blend_sorted(screen, canvas, 2);
  give(image);
  ls::blend_stochastic(screen, canvas, spp, 0, 2);
  give(image);
  ls::find_winners(screen, ids.data(), spp, 0, 2);
  give(ids);
  ls::blend_resolved(screen, ids.data(), 1, canvas, 2);
  give(image);
}
