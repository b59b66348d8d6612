"""LangSplat's autoencoder, which compresses each of a scene's embeddings to three numbers."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, mse_loss, normalize

from langsplat_st.support.progress import Progress

_ENCODER, _DECODER = (256, 128, 64, 32, 3), (3, 16, 32, 64, 128, 256, 256)
_BATCH, _RATE, _COSINE_SHARE, _JUDGED_EPOCHS = 64, 7e-4, 0.001, 4


class _Autoencoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(width, _ENCODER[0]))
        for before, after in pairwise(_ENCODER):
            self.encoder.extend([nn.BatchNorm1d(before), nn.ReLU(), nn.Linear(before, after)])
        layers = [nn.Linear(before, after) for before, after in pairwise((*_DECODER, width))]
        self.decoder = nn.Sequential(*[module for layer in layers for module in (nn.ReLU(), layer)][1:])

    def loss(self, rows: Tensor) -> Tensor:
        rebuilt = normalize(self.decoder(normalize(self.encoder(rows))))
        # LangSplat takes this cosine along the batch, not along the features.
        return mse_loss(rebuilt, rows) + _COSINE_SHARE * (1 - cosine_similarity(rebuilt, rows, dim=0).mean())


def compress(table: Tensor, epochs: int, progress: Progress) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """Trains an autoencoder on embeddings [S,D]. Returns their unit latents [S,3], and the decoder's layers."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        model, candidates = _Autoencoder(table.shape[1]), []
        optimizer = torch.optim.Adam(model.parameters(), _RATE, fused=True)
        for epoch in range(epochs):
            model.train()
            for batch in table[torch.randperm(len(table))].split(_BATCH):
                if len(batch) > 1:  # batch normalisation needs two
                    optimizer.zero_grad()
                    model.loss(batch).backward()
                    optimizer.step()
            if epoch >= epochs - _JUDGED_EPOCHS:
                candidates.append(copy.deepcopy(model).eval().requires_grad_(False))
            progress("Training the autoencoder", (epoch + 1) / epochs, "")
    best = min(candidates, key=lambda candidate: float(candidate.loss(table)))
    layers = [(layer.weight.data, layer.bias.data) for layer in best.decoder if isinstance(layer, nn.Linear)]
    return normalize(best.encoder(table)), layers
