"""What the chapter on Shifted MNIST needs beyond the library."""
