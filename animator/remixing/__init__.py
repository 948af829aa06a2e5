"""FaceShapeGene: label maps, genes, and photos whose parts have other people's shapes."""
