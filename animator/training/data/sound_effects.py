"""Other voices, rooms and microphones for a recording, and sounds that are no speech."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from animator.core.limits import SAMPLE_RATE

_BLOCK = 4096  # samples; transforms of whole blocks are quick


def uniform(low: float, high: float) -> float:
    """Draw a number from torch's generator."""
    return low + (high - low) * float(torch.rand(()))


def stretched(samples: Tensor, count: int) -> Tensor:
    """Play a sound in another number of samples, which changes its pace, its pitch and the speaker's size."""
    return torch.as_tensor(torch.fft.irfft(torch.fft.rfft(samples), count))


def in_a_room(samples: Tensor) -> Tensor:
    """Give a sound another microphone's colour, and sometimes an echo or a telephone's narrow band."""
    size = (len(samples) // _BLOCK + 3) * _BLOCK
    spectrum = torch.fft.rfft(samples, size) * _colour(size // 2 + 1, 0.5)
    if uniform(0, 1) < 0.12:
        hertz = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE)
        spectrum = spectrum * ((hertz - 250) / 50).sigmoid() * ((3500 - hertz) / 100).sigmoid()
    if uniform(0, 1) < 0.25:
        tail = torch.randn(2 * _BLOCK) * (-torch.arange(2 * _BLOCK) / (SAMPLE_RATE * uniform(0.02, 0.09))).exp()
        spectrum = spectrum * (1 + torch.fft.rfft(tail / tail.norm() * uniform(0.1, 0.6), size))
    return torch.as_tensor(torch.fft.irfft(spectrum, size)[: len(samples)])


def noise(count: int) -> Tensor:
    """Return a hiss or a rumble of unit power."""
    size = (count // _BLOCK + 1) * _BLOCK
    slope = torch.arange(30, size // 2 + 31) ** -uniform(0, 1)
    return _unit(torch.fft.irfft(torch.fft.rfft(torch.randn(size)) * slope * _colour(len(slope), 0.6))[:count])


def music(count: int) -> Tensor:
    """Return a few made-up instruments and drums playing in time, at unit power."""
    beat, mix = round(SAMPLE_RATE * uniform(0.12, 0.35)), torch.zeros(count)
    for _ in range(round(uniform(0.6, 4.4))):
        length = beat * 2 ** round(uniform(-0.4, 2.4))
        times, is_drum = torch.arange(length) / SAMPLE_RATE, uniform(0, 1) < 0.25
        harmonics = torch.arange(1, 13)[:, None]
        timbre = torch.rand(12, 1) * harmonics ** -uniform(0.5, 2)
        envelope = (times / uniform(0.002, 0.06)).clamp(max=1) * (-times * uniform(0, 12)).exp()
        phases = math.tau * (times + uniform(0, 3e-4) * (times * 35).sin())  # with some vibrato
        lowest = 55 * 2 ** uniform(0, 3.5)
        pitches = [lowest * 2 ** (each / 12) for each in (0, 2, 4, 7, 9, 12)]
        notes = [(timbre * (harmonics * f < SAMPLE_RATE / 2) * (harmonics * f * phases).sin()).sum(0) for f in pitches]
        scale = noise(length)[None] * (-times * uniform(10, 50)).exp() if is_drum else torch.stack(notes) * envelope
        mix += _unit(scale[torch.randint(len(scale), [count // length + 1])].flatten()[:count]) * uniform(0.3, 1)
    return _unit(mix)


def _colour(count: int, spread: float) -> Tensor:
    return functional.interpolate(torch.randn(1, 1, 10) * spread, count, mode="linear")[0, 0].exp()


def _unit(samples: Tensor) -> Tensor:
    return samples / samples.square().mean().sqrt().clamp(min=1e-9)
