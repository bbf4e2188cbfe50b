"""What zoo keeps on disk: the folders of runs, their records, and the models in them."""
