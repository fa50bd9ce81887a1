"""Search spaces: each is a supernet with its derivation, and the network of a found genotype."""
