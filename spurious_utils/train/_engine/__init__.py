"""What runs a method: rows, batches, epochs, hardware and checkpoints."""
