"""Growing trees from gradients: the `TreeBuilder` interface, its CPU implementation, row sampling and constraints."""
