"""The methods that mend the worst group, one in each file."""
