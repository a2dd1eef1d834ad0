"""A plain, slow transcription of the paper's Eq. 1 to 44, with the errata applied.

It borrows a network's weights and none of its code: complex numbers, all L tokens, whole 7x7
kernels, both paths, and a loop over time.
"""

import math

import torch
from torch.nn import functional as F


def linear(x, layer):
    return F.linear(x, layer.weight, layer.bias)


def norm(x, layer):
    return F.layer_norm(x, x.shape[-1:], layer.weight, layer.bias)


def image_norm(x, layer):
    return norm(x.permute(0, 2, 3, 1), layer).permute(0, 3, 1, 2)


def two_layers(x, layers, activation):
    return linear(activation(linear(x, layers[0])), layers[2])


def encode(x, encoder, s):
    x = F.conv2d(x, encoder.stem[0].weight, encoder.stem[0].bias, stride=2)
    x = image_norm(x, encoder.stem[1])  # 1
    for index, stage in enumerate(encoder.stages):  # 2
        if index:  # 3
            stride = 2 if index < 3 else 1
            x = F.conv2d(image_norm(x, stage[0]), stage[1].weight, stage[1].bias, stride)
        for block in stage[2 if index else 0 :]:  # 4
            y = F.conv2d(x, block.spatial.weight, block.spatial.bias, padding=3, groups=x.shape[1])
            y = F.gelu(linear(norm(y.permute(0, 2, 3, 1), block.norm), block.expand))
            x = x + (block.scale * linear(y, block.project)).permute(0, 3, 1, 2)  # 5
    x = F.conv2d(x, encoder.reduce.weight[:, :, None, None], encoder.reduce.bias)
    rows = math.isqrt(s.sequence_length)
    x = F.adaptive_avg_pool2d(x, (rows, s.sequence_length // rows))
    return norm(x.flatten(2).mT, encoder.norm)  # 6


def entangled(tokens, join, s):
    layers = join.superposition
    alphas = [two_layers(t, layers.amplitude, F.gelu).sigmoid() for t in tokens]  # 7
    phis = [math.pi * two_layers(t, layers.phase, F.gelu).tanh() for t in tokens]  # 8
    alphas = [a / (sum(a**2 for a in alphas) + s.epsilon).sqrt() for a in alphas]  # 9
    psi = sum(a * (1j * p).exp() * t for a, p, t in zip(alphas, phis, tokens, strict=True))  # 10
    r, eye = join.entanglement.raw, torch.eye(s.dim)
    k = s.entanglement * (0.5 * (r - r.T) + 0.5j * (r + r.T))  # 11
    u = k.matrix_exp() if s.unitary == "exponential" else (eye - k / 2).inverse() @ (eye + k / 2)
    return torch.einsum("blj,jd->bld", psi, u.conj())  # 15


def scan(z, layer, model, rate):
    a, h, outputs = (-F.softplus(layer.a)).exp(), 0, []
    for t in range(z.shape[1]):
        gamma = math.e ** (-rate * t) if model == "markovian" else 1 / (1 + rate * t)  # 18
        h = gamma * h * a + z[:, t, :, None] * layer.b  # 19, 20
        outputs.append((h * layer.c).sum(dim=-1) + z[:, t] * layer.d)  # 21, 22
    return torch.stack(outputs, dim=1)


def quantum_mamba(psi, block, s):
    polar = s.decomposition == "amplitude-phase"
    parts = (psi.abs(), psi.angle()) if polar else (psi.real, psi.imag)
    zs = [linear(norm(x, path[0]), path[1]) for x, path in zip(parts, block.paths, strict=True)]
    ys = [linear(scan(z, block.scan, s.decoherence, s.decoherence_rate), block.out) for z in zs]
    return ys[0] * (1j * ys[1]).exp() if polar else ys[0] + 1j * ys[1]  # 23


def measure(psi, layer, s):
    confidence = two_layers(psi.abs().mean(dim=1), layer.confidence, F.relu).sigmoid()  # 26-28
    mask = torch.rand(*psi.shape[:2], 1) < confidence[:, None]  # 29, 33, 34
    phase = psi.abs() * psi.angle().cos()
    return {
        "magnitude": psi.abs(),  # 30
        "real": psi.real,  # 31
        "phase": phase,  # 32
        "adaptive": torch.where(mask, phase, psi.real),  # 35
    }[s.measurement]


def logits(network, hsi, lidar, s):
    tokens = [encode(x, e, s) for x, e in zip((hsi, lidar), network.encoders, strict=True)]
    if s.variant == "no-superposition":
        both = torch.cat(tokens, dim=-1)
        psi = linear(both, network.join.real) + 1j * linear(both, network.join.imag)
    else:
        psi = entangled(tokens, network.join, s)
    for block in network.blocks:  # 24
        psi = quantum_mamba(psi, block, s)
    means, w = [t.mean(dim=1) for t in tokens], torch.full((1, 2), 0.5)
    if s.variant == "full":
        pairs = zip(means, network.fusion.confidence, strict=True)
        w = torch.cat([two_layers(m, c, F.relu).sigmoid() for m, c in pairs], 1).softmax(1)  # 37-38
    fused = measure(psi, network.measure, s).mean(dim=1)  # 36, 39
    fused = fused + w[:, :1] * means[0] + w[:, 1:] * means[1]  # 40
    hidden = F.relu(linear(norm(fused, network.head.norm), network.head.hidden))  # 41
    return linear(F.dropout(hidden, s.dropout, network.training), network.head.out)  # 42, 43


def loss(z, targets):
    return -(F.one_hot(targets, z.shape[1]) * z.softmax(dim=1).log()).sum() / len(z)  # 44
