"""What the chapter on photographs needs beyond the library."""
