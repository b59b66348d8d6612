// The backward kernels, compiled as part of kernels.cu. cpu/stochastic_backward.cpp explains the estimators.
// Sums are atomic, so their last bits vary from run to run.

LS_INLINE void add_moments(const Footprint& g, const Moments<float>& moments, Footprint* v_g) {
  const Footprint part = footprint_gradient(g, moments);
  atomicAdd(&v_g->x, part.x);
  atomicAdd(&v_g->y, part.y);
  atomicAdd(&v_g->a, part.a);
  atomicAdd(&v_g->b, part.b);
  atomicAdd(&v_g->c, part.c);
  atomicAdd(&v_g->log2_opacity, part.log2_opacity);
}

// An item is one channel of one pixel. Hands its gradient to the rows of a group's winners.
extern "C" __global__ void rows_backward(i64 width, i64 height, i64 channels, i64 samples, float weight,
                                         const u64* winners, const float* v_image, float* v_rows) {
  const i64 pixels = width * height;
  for (i64 i = thread_index(); i < pixels * channels; i += thread_count()) {
    const i64 pixel = i / channels, channel = i - pixel * channels;
    for (int s = 0; s < samples; ++s) {
      const int id = winner_in(winners[s * pixels + pixel]);
      if (id >= 0) atomicAdd(v_rows + id * channels + channel, weight * v_image[i]);
    }
  }
}

// An item is a sample. Credits its winner with its worth, less that of the second if `seconds` is given,
// and writes the winner's worth for `replay`.
extern "C" __global__ void winners_backward(i64 width, i64 height, i64 channels, i64 samples, float weight,
                                            const u64* winners, const float* v_image, const float* v_alphas,
                                            const u64* seconds, const float* rows,
                                            const Footprint* footprints, float* worth,
                                            Footprint* v_footprints) {
  for (i64 i = thread_index(); i < samples * width * height; i += thread_count()) {
    const i64 pixel = i % (width * height);
    const auto worth_of = [&](int id) {
      if (id < 0) return 0.0f;
      float sum = v_alphas[pixel];
      for (i64 c = 0; c < channels; ++c) sum += v_image[pixel * channels + c] * rows[id * channels + c];
      return weight * sum;
    };
    const int id = winner_in(winners[i]);
    worth[i] = worth_of(id);
    if (id < 0) continue;
    const Footprint g = footprints[id];
    const float dx = float(pixel % width) + 0.5f - g.x, dy = float(pixel / width) + 0.5f - g.y;
    if (is_capped(g, dx, dy)) continue;
    Moments<float> moments = {};
    moments.add(worth[i] - (seconds ? worth_of(winner_in(seconds[i])) : 0.0f), dx, dy);
    add_moments(g, moments, v_footprints + id);
  }
}

// Charges every fragment in front of a winner. `shapes` is given in plane mode.
extern "C" __global__ void replay(i64 count, const Footprint* footprints, const int* radii, int* lists,
                                  i64 width, i64 height, const Shape* shapes, i64 samples, const u64* winners,
                                  const float* worth, Footprint* v_footprints) {
  share_fragments(footprints, radii, {lists, count}, int(width), int(height), [&](const Share& share) {
    const Plane plane(shapes ? shapes[share.id] : Shape{}, share.g.depth);
    Moments<float> moments = {};
    bool charged = false;
    share.for_fragments([&](int x, int y, float alpha) {
      const u64 entry = share.entry(shapes ? plane.depth_at(share.dx(x), share.dy(y)) : share.g.depth);
      float behind = 0.0f;
      for (int s = 0; s < samples; ++s) {
        const i64 slot = (s * height + y) * width + x;
        if (entry < winners[slot] && winner_in(winners[slot]) != int(share.id)) behind += worth[slot];
      }
      if (behind == 0.0f || alpha >= kNearlyMaxAlpha) return;
      moments.add(-behind * alpha / (1.0f - alpha), share.dx(x), share.dy(y));
      charged = true;
    });
    if (charged) add_moments(share.g, moments, v_footprints + share.id);
  });
}

// An item is a Gaussian. Adds to its gradients.
extern "C" __global__ void project_gaussians_backward(i64 count, const float* means, const float* quats,
                                                      const float* scales, const float* opacities,
                                                      const float* viewmat, const float* K, i64 width,
                                                      i64 height, const Footprint* footprints,
                                                      const int* radii, const Footprint* v_footprints,
                                                      float* v_means, float* v_quats, float* v_scales,
                                                      float* v_opacities) {
  const View view = {viewmat, K, int(width), int(height), 0, 0, 0, 0};
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    if (radii[2 * i] == 0) continue;
    const Pose pose(means, quats, scales, i);
    const GaussianGradient out = project_backward(view, pose.mean, pose.quat, pose.scale, opacities[i],
                                                  footprints[i], v_footprints[i]);
    for (int k = 0; k < 3; ++k) v_means[3 * i + k] += out.mean[k], v_scales[3 * i + k] += out.scale[k];
    for (int k = 0; k < 4; ++k) v_quats[4 * i + k] += out.quat[k];
    v_opacities[i] += out.opacity[0];
  }
}

// An item is a Gaussian. Writes its gradients.
extern "C" __global__ void shade_gaussians_backward(i64 count, const float* means, const float* sh,
                                                    i64 coefficients, i64 degree, const float* viewmat,
                                                    const float* rgb, const float* v_rgb, float* v_sh,
                                                    float* v_means) {
  for (i64 i = thread_index(); i < count; i += thread_count()) {
    shade_backward(int(degree), int(coefficients), sh + 3 * coefficients * i, means + 3 * i, viewmat,
                   rgb + 3 * i, v_rgb + 3 * i, v_sh + 3 * coefficients * i, v_means + 3 * i);
  }
}
