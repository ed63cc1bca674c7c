"""Networks that a seed decides: two small ones, and two for photographs."""
