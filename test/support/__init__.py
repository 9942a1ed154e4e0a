"""What the Python tests share. It needs only NumPy and ml_dtypes."""
