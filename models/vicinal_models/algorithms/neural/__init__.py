"""Neural networks: the multilayer perceptron, the RBF network, and the convolutional and recurrent networks."""
