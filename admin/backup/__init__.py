"""`holdback backup` and `holdback load`: a deployment as one file, which fits any number of partitions."""
