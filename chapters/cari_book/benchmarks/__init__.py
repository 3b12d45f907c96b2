"""What the chapter on CaRI's benchmarks needs beyond the library."""
