"""Small `.mlir` programs, compiled and run."""
