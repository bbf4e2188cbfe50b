"""A folder for each family. Settings import no Keras until they are asked for a model."""
