"""scikit-learn classifiers for tables. Their public names are exported by `cari_lib` itself."""
