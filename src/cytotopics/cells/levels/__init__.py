"""Each marker's median and share of positive cells, by sample and population."""
