"""xLSTM: exponential gates, over a matrix (mLSTM) or a vector (sLSTM)."""
