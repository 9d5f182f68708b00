"""Speech data: recordings, splits, mixtures, prepared corpora and the demo synthesiser."""
