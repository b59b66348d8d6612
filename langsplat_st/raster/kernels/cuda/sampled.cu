// The forward pass of stochastic rendering, in each depth mode. winners.h explains it.
#include "cuda/winners.h"

using namespace ls;

LS_WINNERS_KERNELS(winners_center, kCenter, 1)
LS_WINNERS_KERNELS(winners_plane, kPlane, 1)
LS_WINNERS_KERNELS(winners_volume, kVolume, 1)
