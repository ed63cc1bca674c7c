"""The quick proof: walk.py follows each cut that intervals.py or duels.py cannot rule out."""
