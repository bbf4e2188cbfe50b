"""One file a family, all under the contract in `zoo.models.contract`."""
