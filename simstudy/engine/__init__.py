"""Plan, schedule, measure."""
