"""The Mogrifier LSTM."""
