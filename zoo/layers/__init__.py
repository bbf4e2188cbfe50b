"""The Keras code that the families share: the recurrence, dropout, the head and the loss."""
