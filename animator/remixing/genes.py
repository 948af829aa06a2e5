"""Runs the genes' encoders and decoders."""

import functools
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from torch import Tensor

from animator.remixing import shapes
from animator.remixing.head import ParsedHead
from animator.remixing.networks import RemixNetworks


@dataclass(frozen=True)
class Genes:
    """A code for each part's shape, and what the decoders make of those codes."""

    values: Tensor  # (parts, GENE_SIZE)
    layers: Tensor  # (parts, LAYERS, side, side): each part in its window
    logits: Tensor  # (MAP_CLASSES, side, side): the whole face, from the front


_cache: WeakKeyDictionary[ParsedHead, Genes] = WeakKeyDictionary()


def genes_of(head: ParsedHead, networks: RemixNetworks) -> Genes:
    """Encode a head's parts. That is done once for each head, and only if its remix asks."""
    if head not in _cache:
        picture = functools.partial(shapes.frontal_picture, head.picture, head.frontal_places)
        views = shapes.encoder_views(networks.genes.config, head.flagged_labels, head.windows, picture)
        _cache[head] = decode_genes(networks.genes.encode(views[None].to(networks.device))[0].cpu(), head, networks)
    return _cache[head]


def decode_genes(values: Tensor, head: ParsedHead, networks: RemixNetworks) -> Genes:
    """Decode anyone's (parts, GENE_SIZE) codes, laid out as this head's face is."""
    codes = values[None].to(networks.device)
    layers = networks.genes.decode_parts(codes).softmax(2)[:, :, 1:]
    logits = networks.genes.decode(codes, layers, head.windows[None].to(codes.device))
    return Genes(values, layers[0].cpu(), logits[0].cpu())
