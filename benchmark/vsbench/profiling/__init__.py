"""What a method costs: parameters, operations, time and memory."""
