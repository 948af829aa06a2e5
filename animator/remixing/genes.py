"""Runs the genes' encoders and decoders."""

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


_cache: WeakKeyDictionary[ParsedHead, Genes] = WeakKeyDictionary()


def genes_of(head: ParsedHead, networks: RemixNetworks) -> Genes:
    """Encode a head's parts. That is done once for each head, and only if its remix asks."""
    if head not in _cache:
        if (config := networks.genes.config).compact:
            views = shapes.layers_of(head.flagged_labels, head.windows, config.side)
        else:
            views = shapes.photo_views(head.picture, head.frontal, shapes.WHOLE, config.side)
        _cache[head] = decode_genes(networks.genes.encode(views[None].to(networks.device))[0].cpu(), networks)
    return _cache[head]


def decode_genes(values: Tensor, networks: RemixNetworks) -> Genes:
    """Decode anyone's (parts, GENE_SIZE) codes, each part on its own."""
    return Genes(values, networks.genes.decode_parts(values[None].to(networks.device)).softmax(2)[0, :, 1:].cpu())


def decode_face(genes: Genes, head: ParsedHead, networks: RemixNetworks) -> Tensor:
    """Return the whole face's (MAP_CLASSES, side, side) logits from the front, laid out as this head's face is."""
    inputs = (each[None].to(networks.device) for each in (genes.values, genes.layers, head.windows))
    return networks.genes.decode(*inputs)[0].cpu()
