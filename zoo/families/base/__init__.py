"""The settings and the Keras models that several families build on."""
