"""The scorecard's rows. Each module turns one group of a paper's claims into checks."""
